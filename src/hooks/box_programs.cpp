#include "hooks/box_programs.h"

#include <algorithm>
#include <set>

#include "analysis/access.h"
#include "ir/scan.h"
#include "transform/size_questions.h"

namespace opwright {
namespace {

/// Makes a new symbol the size of an axis. Gives another, for where the axis then starts.
Expr restrict_axis(Program& program, TensorId tensor, std::size_t axis) {
  Expr& size = program.tensors[tensor].shape[axis];
  const std::int64_t limit = Facts(program).range_of(size).high;
  Expr origin = variable("origin");
  const Expr extent = variable("extent");
  append(program.symbols, {{origin}, {extent}});
  append(program.assumptions,
         {le(1, extent), le(extent, kOrdinaryLimit), le(origin, limit), le(origin + extent, size)});
  size = extent;
  return origin;
}

/// Whether a stage adds elements of `tensor` together, and has a loop for each of its axes.
bool adds_up(const Program& program, const Compute& stage, TensorId tensor) {
  Exprs loads = loads_in(expressions_of(stage));
  std::erase_if(loads, [&](const Expr& load) { return load->tensor != tensor; });
  if (stage.is_pointwise() || stage.combine != Combine::Add || stage.init->type == DType::Bool ||
      loads.size() != 1 || contains(tensors_read({stage.init}), tensor) ||
      !tensors_read(program.tensors[stage.result].shape).empty() ||
      !are_static(stage.loops, stage.loops) || is_collision_free(program, stage)) {
    return false;
  }
  const Exprs& index = loads.front()->args;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    const auto loop = std::ranges::find(stage.loops, index[axis], &Loop::variable);
    if (loop == stage.loops.end() || std::ranges::count(index, index[axis]) > 1 ||
        loop->begin != 0 ||
        !Facts(program).proves_equal(loop->end, program.tensors[tensor].shape[axis])) {
      return false;
    }
  }
  return true;
}

std::vector<TensorId> sums_of(const Program& program, TensorId tensor) {
  std::vector<TensorId> sums;
  std::set<TensorId> later;
  for (const Stage& stage : program.stages) {
    const std::vector<TensorId> read = tensors_read(program, stage);
    const bool waits = std::ranges::any_of(read, [&](TensorId t) { return later.contains(t); });
    const bool is_reader = contains(read, tensor);
    if (waits || is_reader) std::ranges::copy(results_of(stage), std::inserter(later, later.end()));
    const auto* sum = std::get_if<Compute>(&stage);
    // A total that stood for a link of a chain would cost each step the whole carry.
    const bool may_be_chained = sum != nullptr && !program.steps.empty() && start_of(*sum) >= 0;
    if (is_reader && !waits && sum != nullptr && !may_be_chained && adds_up(program, *sum, tensor))
      sums.push_back(sum->result);
  }
  if (std::ssize(sums) != count_readers(program, tensor)) sums.clear();
  return sums;
}

}  // namespace

Program compute_box(Program program, const std::vector<std::size_t>& axes) {
  Compute& stage = std::get<Compute>(program.stages.back());
  Substitution shift;
  for (const std::size_t axis : axes)
    shift.add(stage.axes[axis], stage.axes[axis] + restrict_axis(program, stage.result, axis));
  stage.init = shift(stage.init);
  return program;
}

std::vector<TensorId> split_sums(Program& program, TensorId tensor) {
  std::vector<TensorId> totals;
  for (const TensorId sum : sums_of(program, tensor)) {
    Compute& stage = *program.compute_of(sum);
    Compute total = stage;
    total.result = totals.emplace_back(program.declare_like(sum));
    total.init = number(stage.init->type, 0);
    stage.init = combined(Combine::Add, stage.init, program.load(total.result, stage.axes));
    stage.loops.clear();
    stage.updates.clear();
    program.stages.emplace_back(std::move(total));
  }
  return totals;
}

Program read_box(Program program, TensorId input) {
  const Exprs& shape = program.tensors[input].shape;
  Exprs origins;
  while (origins.size() < shape.size())
    origins.push_back(restrict_axis(program, input, origins.size()));
  for (Compute& stage : computes_of(program)) {
    const Exprs loads = loads_in(expressions_of(stage));
    const auto load = std::ranges::find(loads, input, [](const Expr& e) { return e->tensor; });
    if (load == loads.end()) continue;
    // The load keeps its index, so it stands aside while the loops are shifted.
    const Expr element = variable("element", (*load)->type);
    Substitution shift(*load, element);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Expr& position = (*load)[axis];
      shift.add(position, position + origins[axis]);
      std::ranges::find(stage.loops, position, &Loop::variable)->end = shape[axis];
    }
    stage = map_expressions(std::move(stage),
                            [&](const Expr& e) { return substitute(shift(e), element, *load); });
  }
  return program;
}

}  // namespace opwright
