#include "loops/grid.h"

#include <ranges>

namespace opwright::loops {

Expr Grid::cut(const Loop& loop, const Expr& size, bool keeps_empty) {
  Cut cut{loop, let(block_, "slice_size", size)};
  cut.count =
      let(block_, "slices", maximum(ceil_div(iterations_of(loop), cut.size), keeps_empty ? 1 : 0));
  count_ = let(block_, "boxes", count_ * cut.count);
  return cuts_.emplace_back(std::move(cut)).count;
}

Expr Grid::cut_into(const Loop& loop, const Expr& wanted, const Expr& granule, bool keeps_empty) {
  const Expr granules = ceil_div(iterations_of(loop), granule);
  return cut(loop, maximum(ceil_div(granules, maximum(wanted, 1)), 1) * granule, keeps_empty);
}

Box Grid::box(Block& body, Expr index) const {
  Box box;
  for (const auto& [loop, size, count] : std::views::reverse(cuts_)) {
    const bool is_first = box.size() + 1 == cuts_.size();
    const Expr rest = is_first ? Expr(0) : index / count;
    const std::string& name = loop.variable->name;
    Loop slice = loop;
    if (count != 1) {
      slice.begin = let(body, name + "_begin", loop.begin + (index - rest * count) * size);
      slice.end = let(body, name + "_end", slice.begin + minimum(loop.end - slice.begin, size));
    }
    box.insert(box.begin(), slice);
    index = rest;
  }
  return box;
}

}  // namespace opwright::loops
