#include "cpu/loops/view.h"

#include <ranges>

#include "ir/traverse.h"

namespace opwright::loops {

std::optional<View> view_of(const Memory& memory, const Expr& load, const Loops& loops,
                            const Box& box, const Loops& outer, const Loops& adjacent) {
  const Expr element = memory.lower({load}, loops)[0];
  if (!is_true(element[2]) || element[1]->reads_memory) return std::nullopt;
  const Exprs variables = variables_of(loops);
  View view{boolean(true)};
  for (const Loops* group : {&adjacent, &outer}) {
    Expr step;
    for (const Loop& loop : std::views::reverse(*group)) {
      const std::optional<Affine> line = as_affine(element[1], loop.variable);
      if (!line || uses_any(line->slope, variables)) return std::nullopt;
      if (!step) view.stride = step = group == &outer ? line->slope : Expr(1);
      const Expr extent = within(box, loop).extent();
      if (canonical(line->slope - step) != 0)
        view.is_matrix = view.is_matrix & (eq(line->slope, step) | eq(extent, 1));
      step = step * extent;
    }
  }
  Substitution corner;
  for (const Loop& loop : loops) corner.add(loop.variable, within(box, loop).begin);
  view.address = element[0] + corner(element[1]) * bytes_of(element->storage);
  return view;
}

}  // namespace opwright::loops
