#include "transform/split_groups.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// The `D` of a `variable // D` in the index of a load, or null.
Expr group_size(const Compute& stage, const Expr& variable) {
  for (const Expr& load : loads_in(expressions_of(stage))) {
    for (const Expr& e : nodes_of(load->args)) {
      if (e->op == Op::FloorDiv && e[0] == variable) return e[1];
    }
  }
  return {};
}

/// Channels are the whole index of some axis. With the last axis, vectors want them unsplit.
bool is_channel(const Compute& stage, const Loop& loop, const Expr& size) {
  const Exprs& index = stage.updates[0].index;
  // A constant divisor that does not come from the sizes is more likely a stride.
  const bool is_group = !size->variables.empty() || (index.size() > 1 && index[1] == loop.variable);
  return loop.begin == 0 && is_group && contains(index, loop.variable) &&
         (index.back() != loop.variable || !as_integer(size));
}

bool split_loop(Program& program, Compute& stage, std::size_t position, Specialisation& sizes) {
  const Loop loop = stage.loops[position];
  const Expr size = group_size(stage, loop.variable);
  if (!size || !sizes.knows(size) || !sizes.knows(loop.end) || !is_channel(stage, loop, size))
    return false;
  const Expr count = size->op == Op::FloorDiv && size[0] == loop.end ? size[1] : loop.end / size;
  const Expr divides = eq(loop.end, count * size);
  if (!Facts(program).proves(lt(0, size)) || !sizes.may_assume(divides & le(1, count)))
    return false;
  program.assumptions.push_back(divides);
  program.assumptions.push_back(le(1, count));

  const Loop group{variable(loop.variable->name + "_group"), 0, count, loop.span};
  const Loop member{variable(loop.variable->name), 0, size, loop.span};
  const Expr channel = group.variable * size + member.variable;
  Substitution split({&loop.variable, 1}, {&channel, 1});
  stage = map_expressions(std::move(stage), [&](const Expr& e) { return split(e); });
  stage.loops[position] = member;
  stage.loops.insert(stage.loops.begin() + static_cast<std::ptrdiff_t>(position), group);
  return true;
}

}  // namespace

Program split_groups(Program program, Specialisation& sizes) {
  for (Compute& stage : computes_of(program)) {
    if (stage.combine != Combine::Add || stage.is_pointwise()) continue;
    for (std::size_t i = 0; i < stage.loops.size(); ++i) {
      if (split_loop(program, stage, i, sizes)) stage = simplify(program, std::move(stage));
    }
  }
  return program;
}

}  // namespace opwright
