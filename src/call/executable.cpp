#include "call/executable.h"

#include <atomic>
#include <bit>

#include "cache/cached_passes.h"
#include "call/invocation.h"
#include "compile/pipeline.h"
#include "cpu/llvm/compile.h"
#include "cpu/llvm/jit.h"
#include "hooks/pieces.h"
#include "ir/evaluate.h"
#include "ir/interpreter.h"
#include "ir/verifier.h"
#include "runtime/abi.h"
#include "runtime/memory.h"

namespace opwright {
namespace {

std::atomic<std::int64_t> compilations = 0;

Results run_interpreter(const Program& program, std::span<const Scalar> symbols,
                        std::span<const Array* const> inputs) {
  std::vector<Array> arrays;
  for (const Array* input : inputs) arrays.push_back(*input);
  Interpretation interpretation = interpret(program, symbols, arrays);
  return {.arrays = std::move(interpretation.results), .arithmetic = interpretation.arithmetic};
}

Error failure_of(const Program& program, std::int64_t status, const runtime::KernelState& call) {
  if (status == runtime::kOutOfMemory)
    return {ErrorKind::Memory, "there is not enough memory for the op's temporaries"};
  // A detail's type says which of the two readings counts.
  std::vector<Scalar> details;
  for (const std::int64_t word : call.details)
    details.push_back({word, std::bit_cast<double>(word)});
  return error_of(program.checks[status], details);
}

}  // namespace

std::int64_t compilation_count() {
  return compilations;
}

Shapes shapes_of(const Program& program, std::span<const TensorId> tensors,
                 std::span<const Scalar> symbols) {
  ExprMap<Scalar> known = bind_symbols(program.symbols, symbols);
  Shapes shapes;
  for (const TensorId tensor : tensors) {
    std::vector<std::int64_t>& shape = shapes.emplace_back();
    for (const Expr& size : program.tensors[tensor].shape) {
      shape.push_back(evaluate_size(size, known));
    }
  }
  return shapes;
}

Executable::Executable(Program program, Engine engine) : program_(std::move(program)) {
  verify(program_);
  if (has_sites(program_)) {
    pieces_ = std::make_shared<const Pieces>(program_, engine);
    return;
  }
  if (engine == Engine::TransformedInterpreter) program_ = optimise(std::move(program_));
  if (engine != Engine::Compiled) return;
  CompiledProgram compiled = compile_cached(program_);
  program_ = std::move(compiled.program);
  code_ = std::make_unique<MachineCode>(compiled.object, kKernelEntry);
  tables_ = tables_of(program_);
  if (!compiled.was_cached) ++compilations;
}

Executable::~Executable() = default;

Results Executable::run(const Context& context, std::span<const Scalar> symbols,
                        std::span<const Array* const> inputs, const Allocate& allocate) const {
  return run(context, symbols, inputs, shapes_of(program_, program_.results, symbols), allocate);
}

Results Executable::run(const Context& context, std::span<const Scalar> symbols,
                        std::span<const Array* const> inputs, const Shapes& shapes,
                        const Allocate& allocate) const {
  if (pieces_) return pieces_->run(context.hooks, symbols, inputs, shapes, allocate);
  if (!code_) return run_interpreter(program_, symbols, inputs);
  Words words;
  words.reserve(symbols.size() + inputs.size() + shapes.size() + tables_.size());
  for (const Scalar& symbol : symbols) words.push_back(word_of(symbol));
  const auto pass = [&](const Array& array) {
    words.push_back(reinterpret_cast<std::int64_t>(array.data));
  };
  for (const Array* input : inputs) pass(*input);
  Results results;
  results.arrays.reserve(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const DType dtype = program_.tensors[program_.results[i]].dtype;
    const std::int64_t bytes = dense_bytes(dtype, shapes[i]);
    Array& result = results.arrays.emplace_back(
        dense_array(allocate ? nullptr : runtime::allocate_shared(bytes), dtype, shapes[i]));
    if (allocate) result.data = allocate(static_cast<int>(i), dtype, shapes[i]);
    pass(result);
  }
  for (const TensorId table : tables_) pass(*program_.tensors[table].contents);

  runtime::KernelState call;
  const std::int64_t status =
      reinterpret_cast<runtime::Kernel>(code_->entry())(&call, words.data());
  if (status == runtime::kInterrupted) throw Interrupted();
  if (status != runtime::kSucceeded) throw failure_of(program_, status, call);
  return results;
}

}  // namespace opwright
