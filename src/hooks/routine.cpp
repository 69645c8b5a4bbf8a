#include "hooks/routine.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "arrays/views.h"
#include "ir/evaluate.h"

namespace opwright {
namespace {

struct Routine : Callee {
  /// The operands, and then the results.
  std::vector<TensorId> tensors;
  Procedure body;
};

}  // namespace

Extern call_routine(std::string name, std::vector<TensorId> operands, std::vector<TensorId> results,
                    const Span& span, Procedure body) {
  const auto routine = std::make_shared<Routine>();
  routine->name = std::move(name);
  routine->tensors = operands;
  std::ranges::copy(results, std::back_inserter(routine->tensors));
  routine->body = std::move(body);
  return {routine, std::move(operands), std::move(results), {}, span};
}

void run_routine(const Extern& call, const Hooks& hooks, std::span<const Scalar> symbols,
                 std::span<const Array> arrays) {
  const auto& routine = dynamic_cast<const Routine&>(*call.callee);
  Frame frame{hooks, {symbols.begin(), symbols.end()}};
  for (std::size_t i = 0; i < arrays.size(); ++i) frame.arrays[routine.tensors[i]] = arrays[i];
  routine.body(frame);
}

Program outline_stages(Program program, std::vector<TensorId> results,
                       const std::function<bool(TensorId)>& is_inside) {
  program.results = std::move(results);
  program.checks.clear();
  std::erase_if(program.stages, [&](const Stage& stage) {
    return std::ranges::none_of(results_of(stage), [&](TensorId tensor) {
      return program.is_result(tensor) || (is_inside && is_inside(tensor)) ||
             !tensors_read(program.tensors[tensor].shape).empty();
    });
  });
  program = prune(std::move(program));
  std::set<TensorId> inputs;
  for (const Stage& stage : program.stages) {
    for (const TensorId tensor : tensors_read(program, stage)) {
      if (program.stage_of(tensor) == nullptr && !program.tensors[tensor].contents)
        inputs.insert(tensor);
    }
  }
  program.inputs.assign(inputs.begin(), inputs.end());
  return program;
}

Subprogram::Subprogram(Program program, const Compile& compile)
    : program_(std::move(program)), run_(compile(program_)) {
  if (program_.stages.size() == 1) view_ = StridedView::of(program_, program_.results.front());
}

Array Subprogram::result(Frame frame, const std::function<bool(const Array&)>& suits) const {
  if (view_ && suits) {
    const std::shared_ptr<const Array>& table = program_.tensors[view_->source()].contents;
    ExprMap<Scalar> known = bind_symbols(program_.symbols, frame.symbols);
    const std::optional<Array> view =
        view_->locate(table ? *table : frame.arrays.at(view_->source()), known);
    if (view && suits(*view)) return *view;
  }
  const TensorId result = program_.results.front();
  frame.arrays[result] = new_array(program_.tensors[result].dtype,
                                   shapes_of(program_, program_.results, frame.symbols).front());
  run_(frame);
  return frame.arrays[result];
}

}  // namespace opwright
