#include "transform/tidy_carries.h"

#include <algorithm>
#include <ranges>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/variables.h"
#include "ir/scan.h"

namespace opwright {
namespace {

/// The tensor of which a carry's `next` is a plain copy, or -1.
TensorId original_of(const Program& program, const Scan& scan, const Carry& carry) {
  for (const Stage& stage : scan.body) {
    const auto* copy = std::get_if<Compute>(&stage);
    if (copy == nullptr || copy->result != carry.next || !copy->is_pointwise() ||
        copy->init->op != Op::Load || copy->init->args != copy->axes)
      continue;
    const Tensor& from = program.tensors[copy->init->tensor];
    const Tensor& to = program.tensors[carry.next];
    if (from.dtype == to.dtype && from.shape == to.shape) return copy->init->tensor;
  }
  return -1;
}

void drop_copies(Program& program, Scan& scan) {
  Redirects constants;
  for (Carry& carry : scan.carries) {
    for (TensorId original = -1; (original = original_of(program, scan, carry)) >= 0;) {
      if (original == carry.previous) constants[carry.previous] = carry.initial;
      if (stage_in(scan.body, original) == nullptr || belongs_to_rule(program, carry.next) ||
          belongs_to_rule(program, original) || contains(scan.carries, original, &Carry::next))
        break;
      carry.next = original;
    }
  }
  if (constants.empty()) return;
  std::erase_if(scan.carries, [&](const Carry& carry) {
    if (!constants.contains(carry.previous)) return false;
    const Exprs axes = axis_variables(program.tensors[carry.last].shape.size());
    program.stages.emplace_back(Compute{.result = carry.last,
                                        .axes = axes,
                                        .init = program.load(carry.initial, axes),
                                        .span = scan.span});
    return true;
  });
  for (const TensorId tensor : tensors_defined(scan)) {
    for (Expr& size : program.tensors[tensor].shape) size = redirect_loads(constants)(size);
  }
  scan = std::get<Scan>(redirect(std::move(scan), constants));
}

void assign_extremum(const Program& program, const Scan& scan, Compute& stage) {
  if (stage.updates.size() != 1 || stage.combine < Combine::Max || !is_float(stage.init->type))
    return;
  Update update = stage.updates[0];
  const Loops places = loops_of(stage.loops, variables_in(stage.loops, update.index));
  const Loops rivals = loops_without(stage.loops, variables_of(places));
  const Facts facts = Facts(program).within({scan.loop()}).within(stage.loops);
  const auto is_free = [&](const Loop& loop) { return is_rectangular(loop, rivals); };
  if (determined_variables(facts, stage).size() != places.size() ||
      !std::ranges::all_of(places, is_free))
    return;
  for (const Loop& loop : std::views::reverse(rivals)) {
    update.value = reduce(reduction_of(stage.combine), loop.variable, loop.begin, loop.end,
                          std::exchange(update.guard, boolean(true)), update.value);
  }
  update.value = combined(stage.combine, program.load(start_of(stage), update.index), update.value);
  stage.combine = Combine::Assign;
  stage.loops = places;
  stage.updates = {update};
}

}  // namespace

Program tidy_carries(Program program) {
  if (!has_scans(program)) return program;
  rewrite_each<Scan>(program, [&](Scan& scan) {
    drop_copies(program, scan);
    const std::set<TensorId> chained = chained_tensors(scan);
    for (Stage& stage : scan.body) {
      auto* compute = std::get_if<Compute>(&stage);
      if (compute != nullptr && chained.contains(compute->result))
        assign_extremum(program, scan, *compute);
    }
  });
  return prune(std::move(program));
}

}  // namespace opwright
