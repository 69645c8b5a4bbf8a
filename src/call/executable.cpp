#include "call/executable.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <exception>

#include "arrays/views.h"
#include "cache/cached_passes.h"
#include "call/invocation.h"
#include "call/lazy.h"
#include "call/profile.h"
#include "compile/pipeline.h"
#include "cpu/llvm/compile.h"
#include "cpu/llvm/jit.h"
#include "cpu/llvm/targets.h"
#include "cpu/loops/lower.h"
#include "cpu/schedule/choose.h"
#include "hooks/link.h"
#include "ir/interpreter.h"
#include "ir/verifier.h"
#include "runtime/abi.h"
#include "runtime/memory.h"
#include "support/locks.h"

namespace opwright {
namespace {

std::atomic<std::int64_t> compilations = 0;

/// Whether the program makes calls, and computes nothing else but scalars that follow from the
/// symbols. A kernel would then gain nothing.
bool only_calls(const Program& program) {
  const auto is_scalar = [](const Compute& stage) {
    return stage.is_pointwise() && stage.axes.empty() && !stage.init->reads_memory &&
           !stage.init->has_reduce;
  };
  const auto calls = std::ranges::count_if(
      program.stages, [](const Stage& stage) { return std::holds_alternative<Extern>(stage); });
  return calls > 0 && program.checks.empty() &&
         calls + std::ranges::count_if(computes_of(program), is_scalar) ==
             std::ssize(program.stages);
}

Procedure compile_lazily(const Program& program, Engine engine) {
  return [program, engine, lazy = std::make_shared<Lazy<Executable>>()](const Frame& frame) {
    const Executable& executable = lazy->get([&] { return Executable(program, engine); });
    std::vector<const Array*> inputs;
    for (const TensorId input : program.inputs) inputs.push_back(&frame.arrays.at(input));
    executable.run({engine, frame.hooks}, frame.symbols, inputs,
                   [&](int index, DType, std::span<const std::int64_t>) {
                     return frame.arrays.at(program.results[index]).data;
                   });
  };
}

TensorId tensor_at(const Extern& call, std::size_t position) {
  return position < call.operands.size() ? call.operands[position]
                                         : call.results[position - call.operands.size()];
}

/// Copies results to where `allocate` says.
Results delivered(Results results, const Allocate& allocate) {
  for (int i = 0; Array& result : results.arrays) {
    Array target = dense_array(nullptr, result.dtype, result.shape);
    target.data = allocate(i++, result.dtype, result.shape);
    copy_elements(result, target);
    result = std::move(target);
  }
  return results;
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

struct Executable::Kernel {
  /// As the engine runs it.
  Program program;
  /// Null for an interpreter.
  std::unique_ptr<MachineCode> code;
  std::vector<TensorId> tables;
  /// The program's calls, each by its first result.
  std::map<TensorId, Extern> calls;
  /// Set if the code times its steps.
  std::optional<Schedule> schedule;
};

/// One run, by either engine.
class Executable::Run final : public runtime::ExternHandler {
 public:
  Run(const Kernel& kernel, const Hooks& hooks, std::span<const Scalar> symbols,
      std::span<const Array* const> inputs, std::span<Array> results)
      : kernel_(kernel), hooks_(hooks), symbols_(symbols), inputs_(inputs), results_(results) {}

  /// Gives the count of float operations.
  std::int64_t by_interpreter() const {
    const std::vector inputs = mapped(inputs_, [](const Array* input) { return *input; });
    const auto run_extern = [this](const Extern& stage, const std::vector<Array>& operands) {
      const auto locate = [&](std::size_t position, std::vector<std::int64_t> shape) {
        if (position < operands.size()) return operands[position];
        const TensorId result = tensor_at(stage, position);
        const Array* own = given(result);
        return own != nullptr ? *own : new_array(program_.tensors[result].dtype, std::move(shape));
      };
      return run_routine(stage, hooks_, symbols_, locate);
    };
    const Interpretation made = interpret(program_, symbols_, inputs, run_extern);
    for (std::size_t i = 0; i < results_.size(); ++i) {
      if (is_open(i)) results_[i] = made.results[i];
      if (made.results[i].data != results_[i].data) copy_elements(made.results[i], results_[i]);
    }
    return made.arithmetic;
  }

  void by_kernel(std::atomic<std::int64_t>* clocks = nullptr) {
    const std::vector<TensorId>& tables = kernel_.tables;
    Words words;
    words.reserve(symbols_.size() + inputs_.size() + results_.size() + tables.size());
    for (const Scalar& symbol : symbols_) words.push_back(word_of(symbol));
    const auto pass = [&](const Array& array) {
      words.push_back(reinterpret_cast<std::int64_t>(array.data));
    };
    for (const Array* input : inputs_) pass(*input);
    std::map<std::size_t, Words> records;
    for (std::size_t i = 0; i < results_.size(); ++i) {
      if (is_open(i)) results_[i].data = (records[i] = Words(1 + results_[i].shape.size())).data();
      pass(results_[i]);
    }
    for (const TensorId table : tables) pass(*program_.tensors[table].contents);

    state_.handler = this;
    state_.clocks = clocks;
    const std::int64_t status =
        reinterpret_cast<runtime::Kernel>(kernel_.code->entry())(&state_, words.data());
    if (status == runtime::kExternFailed) std::rethrow_exception(failure_);
    if (status == runtime::kInterrupted) throw Interrupted();
    if (status != runtime::kSucceeded) throw failure_of(program_, status, state_);
    for (const auto& [i, record] : records) {
      Words shape;
      for (const std::int64_t size : std::span(record).subspan(1))
        shape.push_back(std::max<std::int64_t>(size, 0));
      results_[i] =
          dense_array(state_.share(std::bit_cast<void*>(record[0])), results_[i].dtype, shape);
    }
  }

  /// No exception can pass through generated code, so one waits here until the kernel has returned.
  std::int64_t call(std::int64_t first_result, void* const* addresses) noexcept override {
    try {
      const Extern& stage = kernel_.calls.at(static_cast<TensorId>(first_result));
      const auto locate = [&](std::size_t position, std::vector<std::int64_t> shape) {
        return array_at(tensor_at(stage, position), addresses[position], std::move(shape));
      };
      run_routine(stage, hooks_, symbols_, locate);
      return runtime::kSucceeded;
    } catch (...) {
      failure_ = std::current_exception();
      return runtime::kExternFailed;
    }
  }

 private:
  bool is_open(std::size_t result) const { return contains(results_[result].shape, kSizeFromData); }

  /// Null for a temporary.
  const Array* given(TensorId tensor) const {
    if (contains(program_.inputs, tensor)) return inputs_[index_of(program_.inputs, tensor)];
    if (program_.is_result(tensor)) return &results_[index_of(program_.results, tensor)];
    return program_.tensors[tensor].contents.get();
  }

  /// A temporary gets an owner, as a hook's function may keep its arguments. One within a scan gets
  /// none, so it is copied for a function that does: the next step writes over it.
  Array array_at(TensorId tensor, void* address, std::vector<std::int64_t> shape) {
    if (const Array* own = given(tensor)) return *own;
    Array array =
        dense_array(program_.stage_of(tensor) != nullptr ? state_.share(address) : nullptr,
                    program_.tensors[tensor].dtype, std::move(shape));
    array.data = address;
    return array;
  }

  const Kernel& kernel_;
  const Program& program_ = kernel_.program;
  const Hooks& hooks_;
  std::span<const Scalar> symbols_;
  std::span<const Array* const> inputs_;
  /// Those that are sized by data have no memory until the run is over.
  std::span<Array> results_;
  runtime::KernelState state_;
  std::exception_ptr failure_;
};

std::int64_t compilation_count() {
  return compilations;
}

Executable::Executable(Program program, Engine engine)
    : program_(std::move(program)), engine_(engine) {
  verify(program_);
  program_ = link_hooks(std::move(program_),
                        [engine](const Program& part) { return compile_lazily(part, engine); });
  classifier_ = SizeClassifier(program_);
}

std::unique_ptr<Executable::Kernel> Executable::make_kernel(const Key& key) const {
  const auto& [classes, is_timed] = key;
  if (engine_ == Engine::TransformedInterpreter)
    return std::make_unique<Kernel>(Kernel{optimise(with_size_classes(program_, classes))});
  if (engine_ != Engine::Compiled || only_calls(program_))
    return std::make_unique<Kernel>(Kernel{program_});
  const std::size_t known = objects_.size();
  CompiledProgram compiled;
  std::optional<Schedule> schedule;
  if (is_timed) {
    Target target = host_target();
    target.is_timed = true;
    compiled.program = optimise(with_size_classes(program_, classes));
    schedule = choose_schedule(compiled.program, target);
    compiled.object =
        compile(loops::lower(compiled.program, *schedule), host_processor(), &objects_);
  } else {
    compiled = compile_cached(program_, classes, objects_);
  }
  if (objects_.size() > known) ++compilations;
  auto kernel = std::make_unique<Kernel>(Kernel{
      std::move(compiled.program), std::make_unique<MachineCode>(compiled.object, kKernelEntry)});
  kernel->schedule = std::move(schedule);
  kernel->tables = tables_of(kernel->program);
  for_each_of<Extern>(kernel->program.stages,
                      [&](const Extern& call) { kernel->calls[call.results.front()] = call; });
  return kernel;
}

const Executable::Kernel& Executable::kernel_for(const Key& key) const {
  const auto find = [&] {
    const auto reading = lock_tables();
    const auto found = kernels_.find(key);
    return found == kernels_.end() ? nullptr : found->second.get();
  };
  if (const Kernel* known = find()) return *known;
  const CompileLock compiling(this, {});
  if (const Kernel* known = find()) return *known;
  std::unique_ptr<const Kernel> made = make_kernel(key);
  const auto writing = lock_tables();
  return *kernels_.emplace(key, std::move(made)).first->second;
}

Executable::~Executable() = default;

Results Executable::run(const Context& context, std::span<const Scalar> symbols,
                        std::span<const Array* const> inputs, const Allocate& allocate) const {
  return run(context, symbols, inputs, shapes_of(program_, program_.results, symbols), allocate);
}

Results Executable::run(const Context& context, std::span<const Scalar> symbols,
                        std::span<const Array* const> inputs, const Shapes& shapes,
                        const Allocate& allocate) const {
  double elements = 0;
  for (const Array* input : inputs) elements += elements_in(input->shape);
  for (const std::vector<std::int64_t>& shape : shapes) elements += elements_in(shape);
  const Kernel& kernel = kernel_for({classifier_(symbols, elements), context.profile != nullptr});
  // The optimiser may find that a size needs no data after all, and its own program then counts.
  const bool is_open =
      std::ranges::any_of(shapes, [](const auto& shape) { return contains(shape, kSizeFromData); });
  if (is_open) {
    const Shapes own = shapes_of(kernel.program, kernel.program.results, symbols);
    if (own != shapes) return run(context, symbols, inputs, own, allocate);
    if (allocate) return delivered(run(context, symbols, inputs, shapes), allocate);
  }
  Results results;
  results.arrays.reserve(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const DType dtype = program_.tensors[program_.results[i]].dtype;
    if (contains(shapes[i], kSizeFromData)) {
      results.arrays.push_back({.dtype = dtype, .shape = shapes[i]});
      continue;
    }
    const std::int64_t bytes = dense_bytes(dtype, shapes[i]);
    Array& result = results.arrays.emplace_back(
        dense_array(allocate ? nullptr : runtime::allocate_shared(bytes), dtype, shapes[i]));
    if (allocate) result.data = allocate(static_cast<int>(i), dtype, shapes[i]);
  }
  Run run(kernel, context.hooks, symbols, inputs, results.arrays);
  if (kernel.schedule) {
    std::vector<std::atomic<std::int64_t>> clocks(timed_steps(*kernel.schedule).size());
    run.by_kernel(clocks.data());
    context.profile->push_back({kernel.program,
                                *kernel.schedule,
                                {symbols.begin(), symbols.end()},
                                {clocks.begin(), clocks.end()}});
  } else if (kernel.code) {
    run.by_kernel();
  } else {
    results.arithmetic = run.by_interpreter();
  }
  return results;
}

}  // namespace opwright
