#include "cpu/loops/narrow_box.h"

#include "analysis/triangles.h"
#include "cpu/loops/grid.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

/// The greatest value of `e` in the box, if it is affine in the loops.
std::optional<Expr> greatest(Expr e, const Box& box) {
  for (const Loop& loop : box) {
    if (!uses(e, loop.variable)) continue;
    const std::optional<Affine> line = as_affine(e, loop.variable);
    if (!line || !as_integer(line->slope)) return std::nullopt;
    e = substitute(e, loop.variable, *as_integer(line->slope) > 0 ? loop.end - 1 : loop.begin);
  }
  return e;
}

}  // namespace

Loop narrowed(Block& block, const Facts& facts, Loop loop, const Box& box, const Exprs& terms,
              std::int64_t granule) {
  constexpr std::int64_t kLargestGap = std::int64_t{1} << 48;
  Expr begin = loop.begin;
  Expr end = loop.end;
  for (const Expr& term : terms) {
    for (const Expr& gap : gaps_of(term)) {
      const Range range = facts.range_of(gap);
      const std::optional<Affine> line = as_affine(gap, loop.variable);
      if (range.may_wrap || range.low < -kLargestGap || range.high > kLargestGap || !line ||
          (line->slope != 1 && line->slope != -1))
        continue;
      const std::optional<Expr> rest = greatest(line->offset, box);
      if (rest && line->slope == 1) begin = maximum(begin, -*rest);
      if (rest && line->slope == -1) end = minimum(end, *rest + 1);
    }
  }
  const Loop whole = loop;
  if (begin != whole.begin) {
    loop.begin =
        let(block, "narrow_begin",
            whole.begin + minimum(begin - whole.begin, whole.extent()) / granule * granule);
  }
  if (end != whole.end) {
    loop.end = let(
        block, "narrow_end",
        clamp(whole.begin + ceil_div(end - whole.begin, granule) * granule, loop.begin, whole.end));
  }
  return loop;
}

}  // namespace opwright::loops
