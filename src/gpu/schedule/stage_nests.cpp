#include "gpu/schedule/stage_nests.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright::gpu {

bool has_atomics(DType dtype) {
  return dtype == DType::Int32 || dtype == DType::Int64 || dtype >= DType::Float32;
}

Compute regularised(const Context& context, Compute stage) {
  Exprs indices;
  for (const Update& update : stage.updates) indices = joined({indices, update.index});
  Substitution shift;
  for (Loop& loop : stage.loops) {
    if (const Expr end = loop.end;
        is_switched(context, loop) && !variables_in({loop}, indices).empty()) {
      loop.end = end[1];
      for (Update& update : stage.updates) update.guard = end[0] & update.guard;
    }
    if (!context.is_static(loop) || loop.begin == 0) continue;
    shift.add(loop.variable, loop.variable + loop.begin);
    // The extent of an empty loop might wrap.
    loop = {loop.variable, 0, select(lt(loop.begin, loop.end), loop.extent(), 0), loop.span};
  }
  stage = simplify(context.program, map_updates(std::move(stage), std::ref(shift)));
  // That may have made other loops static.
  const auto is_shifted = [&](const Loop& loop) {
    return context.is_static(loop) && loop.begin != 0;
  };
  return std::ranges::any_of(stage.loops, is_shifted) ? regularised(context, std::move(stage))
                                                      : stage;
}

Nest nest_of_updates(const Compute& stage) {
  Exprs indices;
  for (const Update& update : stage.updates) indices = joined({indices, update.index});
  Nest nest{.kept = loops_behind(stage.loops, indices), .span = stage.span};
  nest.reduced = loops_without(stage.loops, variables_of(nest.kept));
  const bool is_any = stage.init->type == DType::Bool && stage.combine == Combine::Add;
  const Combine combine = is_any ? Combine::Max : stage.combine;
  const Expr identity = identity_of(reduction_of(combine), stage.init->type);
  for (const Update& update : stage.updates) {
    Write write{stage.result, update.index, update.value, update.guard, combine};
    if (!nest.reduced.empty()) {
      write.value = variable("total", update.value->type);
      write.guard = boolean(true);
      nest.accumulations.push_back(
          {write.value, reduction_of(combine), update.value, update.guard});
    }
    const auto same = std::ranges::find(nest.writes, update.index, &Write::index);
    if (same == nest.writes.end()) {
      nest.writes.push_back(write);
    } else {
      same->value = combined(combine, select(same->guard, same->value, identity),
                             select(write.guard, write.value, identity));
      same->guard = same->guard | write.guard;
    }
  }
  return nest;
}

bool is_exclusive(const Program& program, const Nest& nest) {
  std::vector<Exprs> indices;
  for (const Write& write : nest.writes) {
    for (const Exprs& earlier : indices) {
      bool differs = false;
      for (std::size_t axis = 0; axis < earlier.size(); ++axis)
        differs |= Polynomial::of(write.index[axis] - earlier[axis]).as_constant().value_or(0) != 0;
      if (!differs) return false;
    }
    indices.push_back(write.index);
  }
  return determined_variables(Facts(program).within(nest.kept), nest.kept, indices).size() ==
         nest.kept.size();
}

bool covers(const Context& context, const Nest& nest) {
  const Exprs& shape = context.program.tensors[nest.writes[0].tensor].shape;
  const Facts facts = Facts(context.program).within(nest.kept);
  Expr elements = 1;
  for (const Expr& size : shape) elements = elements * maximum(size, 0);
  const auto is_inside = [&](const Expr& index, const Expr& size) {
    if (facts.proves(inside(index, size))) return true;
    const std::optional<Expr> least = facts.extreme(index, nest.kept, -1);
    const std::optional<Expr> greatest = facts.extreme(index, nest.kept, 1);
    return least && greatest && context.holds(le(0, *least) & lt(*greatest, size));
  };
  return std::ranges::all_of(nest.writes,
                             [&](const Write& write) {
                               return std::ranges::equal(write.index, shape, is_inside);
                             }) &&
         context.holds(eq(iterations_of(nest.kept) * std::ssize(nest.writes), elements));
}

Nest pointwise_nest(const Program& program, TensorId tensor, const Exprs& axes, const Expr& value,
                    const Span& span) {
  return {.kept = axis_loops(program, {.result = tensor, .axes = axes, .span = span}),
          .writes = {{tensor, axes, value}},
          .span = span};
}

Nest nest_of_assignments(const Compute& stage) {
  Nest nest{.kept = stage.loops, .span = stage.span};
  for (const Update& update : stage.updates)
    nest.writes.push_back({stage.result, update.index, update.value, update.guard});
  return nest;
}

Nest ranking_nest(const Program& program, const Sort& sort) {
  const Exprs& shape = program.tensors[sort.keys].shape;
  const Exprs axes = axis_variables(shape.size());
  Nest nest = pointwise_nest(program, sort.keys, axes, axes.back(), sort.span);
  const Expr other = variable("other");
  nest.reduced = {{other, 0, shape.back()}};
  Exprs index = axes;
  const Expr own_key = program.load(sort.keys, index);
  index.back() = other;
  const Expr other_key = program.load(sort.keys, index);
  const auto precedes = [&](Expr a, Expr b) {
    if (sort.descending) std::swap(a, b);
    return is_float(a->type) ? ~le(b, a) & eq(a, a) : lt(a, b);
  };
  const Expr is_before =
      select(lt(other, axes.back()), ~precedes(own_key, other_key), precedes(other_key, own_key));
  index.back() = variable("rank");
  nest.accumulations = {{index.back(), Reduction::Sum, cast(DType::Int64, is_before)}};
  nest.writes = {{sort.result, index, axes.back()}};
  return nest;
}

Nest with_starts(const Program& program, const Compute& stage, Nest nest) {
  Simplifier simplify(Facts(program).within(nest.kept));
  for (Write& write : nest.writes) {
    const Expr init = simplify(narrow(program.tensors[stage.result].dtype,
                                      Substitution(stage.axes, write.index)(stage.init)));
    const bool is_idle = write.combine != Combine::Assign &&
                         init == identity_of(reduction_of(write.combine), init->type);
    write.value = select(write.guard,
                         is_idle ? write.value : combined(write.combine, init, write.value), init);
    write.guard = boolean(true);
    write.combine = Combine::Assign;
  }
  return nest;
}

}  // namespace opwright::gpu
