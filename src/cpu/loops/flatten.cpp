#include "cpu/loops/flatten.h"

#include <algorithm>

#include "analysis/polynomial.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

/// Whether one step of `outer` does to the nest what `length` steps of `axis` do.
bool continues(const Nest& nest, const Expr& outer, const Expr& axis, const Expr& length) {
  const Exprs both = {outer, axis};
  bool holds = true;
  const auto without = [&](const Expr& offset) {
    const std::optional<Affine> across = as_affine(offset, outer);
    const std::optional<Affine> along = across ? as_affine(across->offset, axis) : std::nullopt;
    if (!across || !along) return offset;
    holds &= canonical(across->slope - along->slope * length) == 0;
    return along->offset;
  };
  Rewriter strip([&](const Expr& e) {
    return e->op == Op::Read ? with_args(e, {e[0], without(e[1]), e[2]}) : e;
  });
  Nest rest = map_expressions(nest, std::ref(strip));
  for (Write& write : rest.writes) write.index[0] = without(write.index[0]);
  return holds && std::ranges::none_of(expressions_of(rest),
                                       [&](const Expr& e) { return uses_any(e, both); });
}

}  // namespace

void flatten_rows(Nest& nest, const Loops& whole, const VectorNest& plan) {
  const auto along = std::ranges::find(nest.loops, plan.axis, &Loop::variable);
  if (along == nest.loops.end() || nest.loops.size() != whole.size() || as_integer(along->extent()))
    return;
  Expr length = 1;
  Expr is_flat = boolean(true);
  Loop inner = *along;
  for (auto level = along - nest.loops.begin(); level > 0; --level) {
    Loop& outer = nest.loops[level - 1];
    length = length * whole[level].end;
    if (whole[level].begin != 0 || outer.variable == plan.jammed || as_integer(outer.extent()) ||
        !continues(nest, outer.variable, plan.axis, length))
      return;
    is_flat = is_flat & eq(inner.begin, 0) & eq(inner.end, whole[level].end);
    inner = outer;
    along->end = select(is_flat, maximum(outer.extent(), 0) * maximum(length, 0), along->end);
    outer.end = select(is_flat, minimum(outer.begin + 1, outer.end), outer.end);
  }
}

}  // namespace opwright::loops
