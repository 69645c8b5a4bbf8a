#include "cpu/loops/grid.h"

#include <ranges>

#include "cpu/schedule/costs.h"

namespace opwright::loops {

void Grid::cut(const Loop& loop, const Expr& size, bool keeps_empty) {
  Cut cut{loop, let(block_, "slice_size", size)};
  cut.count =
      let(block_, "slices", maximum(ceil_div(iterations_of(loop), cut.size), keeps_empty ? 1 : 0));
  count_ = let(block_, "boxes", count_ * cut.count);
  cuts_.push_back(std::move(cut));
}

void Grid::cut_into(const Loop& loop, const Expr& wanted, const Expr& granule, bool keeps_empty) {
  const Expr granules = ceil_div(iterations_of(loop), granule);
  cut(loop, maximum(ceil_div(granules, maximum(wanted, 1)), 1) * granule, keeps_empty);
}

void Grid::cut(const Side& side) {
  for (std::size_t i = 0; i < side.loops.size(); ++i) cut(side.loops[i], side.sizes[i]);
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

Side side_of(Block& block, const Loops& loops, Expr wanted, Expr granule) {
  Side side{loops};
  for (const Loop& loop : std::views::reverse(loops)) {
    const Expr extent = maximum(loop.extent(), 1);
    const Expr count = maximum((extent + (wanted - 1) / 2) / wanted, 1);
    const bool is_short = side.tiles == 1 && as_integer(side.length * extent).value_or(INT64_MAX) <=
                                                 costs::kLongestWholeSide;
    const Expr size =
        is_short ? extent
                 : let(block, "tile_size",
                       minimum(ceil_div(ceil_div(extent, count), granule) * granule, extent));
    side.sizes.insert(side.sizes.begin(), size);
    side.length = side.length * size;
    if (!is_short) side.tiles = side.tiles * ceil_div(extent, size);
    wanted = maximum(wanted / size, 1);
    granule = 1;
  }
  side.length = let(block, "side", side.length);
  return side;
}

}  // namespace opwright::loops
