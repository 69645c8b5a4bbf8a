#include "transform/materialise.h"

#include <algorithm>

#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {

Loops in_order_of(const Exprs& index, Loops loops) {
  std::ranges::stable_sort(loops, {}, [&](const Loop& loop) {
    return std::ranges::find_if(index, [&](const Expr& e) { return uses(e, loop.variable); });
  });
  return loops;
}

Expr materialise(Program& program, std::string name, const Loops& loops, const Expr& value,
                 const Span& span) {
  Simplifier simplify{Facts(program)};
  Exprs shape;
  Exprs axes;
  Exprs index;
  Substitution shift;
  for (const Loop& loop : loops) {
    shape.push_back(simplify(maximum(loop.extent(), 0)));
    axes.push_back(variable(loop.variable->name));
    index.push_back(canonical(loop.variable - loop.begin));
    shift.add(loop.variable, axes.back() + loop.begin);
  }
  return program.load(program.define(std::move(name), value->type, shape, axes, shift(value), span),
                      index);
}

Expr materialise(Program& program, std::string name, const Loops& loops, Combine combine,
                 const Loops& inner, Update update, const Span& span) {
  const Expr identity = identity_of(reduction_of(combine), update.value->type);
  Expr load = materialise(program, std::move(name), loops, identity, span);
  Compute& stage = *program.compute_of(load->tensor);
  stage.combine = combine;
  stage.loops = loops;
  stage.loops.insert(stage.loops.end(), inner.begin(), inner.end());
  update.index = load->args;
  stage.updates = {std::move(update)};
  return load;
}

}  // namespace opwright
