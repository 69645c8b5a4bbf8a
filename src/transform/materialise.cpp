#include "transform/materialise.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright {

Exprs indices_read(const Exprs& roots) {
  Exprs indices;
  for (const Expr& load : loads_in(roots)) append(indices, load->args);
  return indices;
}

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
  stage.loops = joined({loops, inner});
  update.index = load->args;
  stage.updates = {std::move(update)};
  return load;
}

Compute reduction_stage(Program& program, std::string name, const Exprs& shape, Combine combine,
                        Loops loops, std::vector<Update> updates, const Span& span) {
  const Expr init = identity_of(reduction_of(combine), updates[0].value->type);
  const TensorId result = program.declare(std::move(name), init->type, shape);
  const Exprs axes = axis_variables(shape.size());
  return {result, axes, init, combine, std::move(loops), std::move(updates), span};
}

TensorId update_first(Program& program, Compute& stage, Loops loops, Update update) {
  Compute first = stage;
  first.result = program.declare_like(stage.result);
  first.loops = std::move(loops);
  first.updates = {std::move(update)};
  program.stages.emplace_back(first);
  stage.init = program.load(first.result, stage.axes);
  return first.result;
}

}  // namespace opwright
