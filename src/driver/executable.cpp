#include "driver/executable.h"

#include <atomic>

#include "driver/pipeline.h"
#include "ir/evaluate.h"
#include "ir/interpreter.h"
#include "ir/verifier.h"

namespace opwright {
namespace {

std::atomic<std::int64_t> compilations = 0;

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
      shape.push_back(std::max<std::int64_t>(evaluate(size, known).integer, 0));
    }
  }
  return shapes;
}

Executable::Executable(Program program, Engine engine) : program_(std::move(program)) {
  verify(program_);
  if (engine != Engine::Interpreter) program_ = optimise(std::move(program_));
  if (engine == Engine::Compiled) ++compilations;
}

Executable::~Executable() = default;

Results Executable::run(std::span<const Scalar> symbols,
                        std::span<const Array* const> inputs) const {
  return run(symbols, inputs, shapes_of(program_, program_.results, symbols));
}

Results Executable::run(std::span<const Scalar> symbols, std::span<const Array* const> inputs,
                        const Shapes&) const {
  std::vector<Array> arrays;
  for (const Array* input : inputs) arrays.push_back(*input);
  Interpretation interpretation = interpret(program_, symbols, arrays);
  return {.arrays = std::move(interpretation.results), .arithmetic = interpretation.arithmetic};
}

}  // namespace opwright
