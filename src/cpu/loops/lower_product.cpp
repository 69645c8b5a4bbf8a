#include "cpu/loops/lower_product.h"

#include <algorithm>
#include <ranges>

#include "analysis/variables.h"
#include "cpu/loops/grid.h"
#include "cpu/loops/narrow_box.h"
#include "cpu/loops/partials.h"
#include "cpu/loops/view.h"
#include "cpu/schedule/costs.h"

namespace opwright::loops {
namespace {

Expr volume_of(const Loops& loops) {
  Expr volume = 1;
  for (const Loop& loop : loops) volume = volume * loop.extent();
  return volume;
}

/// The loops of `group` as they are in `box`.
Loops within(const Box& box, Loops group) {
  for (Loop& loop : group) loop = loops::within(box, loop);
  return group;
}

/// A tile in a task's scratch memory.
struct Matrix {
  TensorId tensor;
  const Side* outer;
  const Side* adjacent;
  Expr address;
  /// An odd number of cache lines, so that rows spread over the cache's sets.
  Expr stride;

  Expr stride_of(const Side& side) const { return &side == outer ? stride : Expr(1); }
};

class ProductLowering {
 public:
  ProductLowering(const TiledProduct& product, const Context& context)
      : product_(product),
        context_(context),
        type_(context.memory.program().tensors[product.sums].dtype) {
    facts_ = facts_.within(joined({product.batch, product.rows, product.columns, product.inner}));
    for (Loops* group : {&product_.batch, &product_.rows, &product_.columns, &product_.inner})
      *group = within(context.box, *group);
  }

  Block run() {
    Grid parts(block_);
    const Expr worthwhile = choose_sides(parts);
    Grid tiles(block_);
    for (const Loop& loop : product_.batch) tiles.cut(loop, 1);
    tiles.cut(columns_);
    tiles.cut(rows_);
    left_ = operand(product_.left, rows_);
    right_ = operand(product_.right, columns_);
    sums_ = matrix(product_.sums, rows_, columns_);
    if (product_.may_be_sparse) {
      spare_ = scratch_ + scratch_bytes_;
      scratch_bytes_ = 2 * scratch_bytes_;
    }

    const Partials partials(block_, context_, product_.epilogue.nest, parts.count());
    const Loop all{variable("tile"), 0, parts.count() * tiles.count()};
    Grid tasks(block_);
    tasks.cut_into(all, worthwhile, 1);
    Parallel parallel{variable("status"), variable("task"), tasks.count(), scratch_,
                      scratch_bytes_};
    parallel.name = context_.memory.program().tensors[product_.epilogue.nest.writes[0].tensor].name;
    const Loop own = tasks.box(parallel.body, parallel.task)[0];
    For each{own.variable, own.begin, own.end};
    const Expr part = let(each.body, "part", own.variable / tiles.count());
    Box box = tiles.box(each.body, own.variable - part * tiles.count());
    for (const Loop& loop : parts.box(each.body, part)) box.push_back(loop);
    append(box, context_.box);
    make_tile(each.body, box, partials, part);
    parallel.body.emplace_back(std::move(each));

    run_tasks(block_, std::move(parallel));
    partials.merge(block_);
    return std::move(block_);
  }

 private:
  /// With too few tiles for the threads, a long sum is cut into parts, and then tiles have fewer
  /// rows. Gives the number of tasks that the work pays for.
  Expr choose_sides(Grid& parts) {
    const costs::Grains& grains = context_.target.grains;
    const std::int64_t full = grains.tile_side_bytes / bytes_of(type_);
    const std::int64_t lanes = std::min<std::int64_t>(kCacheLine / bytes_of(type_), full);
    Expr terms = real(1);
    for (const Loops* group :
         {&product_.batch, &product_.rows, &product_.columns, &product_.inner}) {
      for (const Loop& loop : *group) terms = terms * real(loop.extent());
    }
    Expr worthwhile =
        let(block_, "worthwhile_tasks", maximum(times(terms, real(grains.product_task)), 1));
    columns_ = side(product_.columns, full, lanes);
    inner_ = side(product_.inner, full, lanes);
    const Expr rows = volume_of(product_.rows);
    const Expr wanted = ceil_div(minimum(worthwhile, costs::kProductTasks),
                                 volume_of(product_.batch) * columns_.tiles);
    const Expr for_threads = clamp(inner_.tiles / costs::kFewestTilesInPart, 1,
                                   wanted / maximum(rows / (full * 3 / 2), 1));
    // Parts are merged in float64, which keeps the error of a very long sum from growing.
    const Expr wanted_parts =
        let(block_, "parts", maximum(for_threads, inner_.tiles / costs::kShortSum));
    for (std::size_t i = 0; i < inner_.loops.size(); ++i) {
      const bool is_whole = !product_.may_privatise || inner_.sizes[i] == inner_.loops[i].extent();
      if (!is_whole) parts.cut_into(inner_.loops[i], wanted_parts / parts.count(), inner_.sizes[i]);
    }
    rows_ = side(product_.rows,
                 clamp(rows / ceil_div(wanted, parts.count()), grains.fewest_rows, full), lanes);
    return worthwhile;
  }

  Side side(const Loops& group, const Expr& wanted, std::int64_t lanes) {
    if (common(variables_of(group), product_.masked_loops).empty())
      return side_of(block_, group, wanted, lanes);
    Side side = side_of(block_, {group.back()}, wanted, lanes);
    side.loops = group;
    side.sizes.insert(side.sizes.begin(), group.size() - 1, 1);
    side.tiles = side.tiles * volume_of({group.begin(), group.end() - 1});
    return side;
  }

  Matrix matrix(TensorId tensor, const Side& outer, const Side& adjacent) {
    const Expr lines = ceil_div(adjacent.length * bytes_of(type_), kCacheLine) | 1;
    Matrix matrix{tensor, &outer, &adjacent, scratch_ + scratch_bytes_,
                  let(block_, "stride", lines * (kCacheLine / bytes_of(type_)))};
    scratch_bytes_ =
        let(block_, "scratch_bytes", scratch_bytes_ + outer.length * lines * kCacheLine);
    return matrix;
  }

  Matrix operand(const PackedOperand& packed, const Side& own) {
    const TensorId tile = packed.pack.nest.writes[0].tensor;
    return packed.is_inner_adjacent ? matrix(tile, own, inner_) : matrix(tile, inner_, own);
  }

  Memory with_tile(Block& block, Memory memory, const Matrix& matrix, const Box& box) const {
    Buffer buffer{.base = let(block, "tile", matrix.address), .is_tile = true, .is_cached = true};
    for (const Side* side : {matrix.adjacent, matrix.outer}) {
      Expr stride = matrix.stride_of(*side);
      const Loops loops = within(box, side->loops);
      for (const Loop& loop : std::views::reverse(loops)) {
        buffer.strides.insert(buffer.strides.begin(), stride);
        buffer.origin.insert(buffer.origin.begin(), loop.begin);
        stride = let(block, "stride", stride * loop.extent());
      }
    }
    // A tile holds one point of the batch.
    buffer.strides.insert(buffer.strides.begin(), product_.batch.size(), 0);
    buffer.origin.insert(buffer.origin.begin(), product_.batch.size(), 0);
    memory.place(matrix.tensor, std::move(buffer));
    return memory;
  }

  /// Points `tile` at the tensor's own memory, where `element` is a matrix there. Gives that
  /// condition. The micro-kernel takes some matrices in whole cache lines, along the one stride
  /// that is 1.
  Expr use_in_place(Block& block, Matrix& tile, const Memory& memory, const Expr& element,
                    const Loops& loops, const Box& box) const {
    const std::optional<View> view =
        view_of(memory, element, loops, box, tile.outer->loops, tile.adjacent->loops);
    if (!view) return boolean(false);
    const Expr bytes = length_in(box, *tile.adjacent) * bytes_of(type_);
    const Expr is_whole = eq(bytes % kCacheLine, 0) & ne(view->stride, 1);
    Expr is_in_place = let(block, "is_in_place",
                           view->is_matrix & (boolean(tile.tensor == left_.tensor) | is_whole));
    tile.address = select(is_in_place, view->address, tile.address);
    tile.stride = select(is_in_place, view->stride, tile.stride);
    return is_in_place;
  }

  /// The operand's part within `box`: in place, or else packed.
  Matrix provide(Block& block, const PackedOperand& packed, Matrix tile, const Box& box) const {
    Block packing;
    const Memory memory = with_tile(packing, context_.memory, tile, box);
    append(packing, lower_nest(packed.pack, memory, box, context_.target));
    const Nest& nest = packed.pack.nest;
    const Expr is_in_place =
        packed.reads_in_place
            ? use_in_place(block, tile, context_.memory, nest.writes[0].value, nest.loops, box)
            : boolean(false);
    append(block, when(~is_in_place, std::move(packing)));
    return tile;
  }

  void multiply(Block& block, const Box& whole, const Matrix& sums) const {
    Grid steps(block);
    steps.cut(Side{within(whole, inner_.loops), inner_.sizes});
    For each{variable("step"), 0, steps.count()};
    Box box = steps.box(each.body, each.variable);
    append(box, whole);
    const Matrix left = provide(each.body, product_.left, left_, box);
    const Matrix right = provide(each.body, product_.right, right_, box);
    invoke(each.body, "ow_multiply",
           {code_of(type_), length_in(box, rows_), length_in(box, columns_), length_in(box, inner_),
            left.address, left.stride_of(rows_), left.stride_of(inner_), right.address,
            right.stride_of(inner_), right.stride_of(columns_), sums.address, sums.stride,
            each.variable, spare_});
    block.emplace_back(std::move(each));
  }

  static Expr length_in(const Box& box, const Side& side) {
    return volume_of(within(box, side.loops));
  }

  /// The part of a tile's box that the guard does not rule out, and `sums` moved to its corner. The
  /// sums that it leaves out are under the epilogue's guard, and it keeps a step to clear the
  /// others.
  Box live_part(Block& block, Box box, Matrix& sums) const {
    const std::int64_t line = kCacheLine / bytes_of(type_);
    const Exprs outer =
        common(product_.bounds, flatten(Op::And, product_.epilogue.nest.writes[0].guard));
    const auto narrow = [&](const Side& side, const Exprs& terms) {
      const Loops all =
          within(box, joined({product_.batch, product_.rows, product_.columns, product_.inner}));
      return narrowed(block, facts_, loops::within(box, side.loops[0]), all, terms, line);
    };
    for (const Side* side : {&rows_, &columns_}) {
      if (side->loops.size() > 1) continue;
      const Loop part = narrow(*side, outer);
      const Expr skipped = part.begin - loops::within(box, side->loops[0]).begin;
      if (part.begin != loops::within(box, side->loops[0]).begin)
        sums.address = sums.address + skipped * sums.stride_of(*side) * bytes_of(type_);
      box.insert(box.begin(), part);
    }
    if (inner_.loops.size() > 1) return box;
    const Loop whole = loops::within(box, inner_.loops[0]);
    Loop steps = narrow(inner_, product_.bounds);
    if (steps.begin == whole.begin && steps.end == whole.end) return box;
    steps.begin = minimum(steps.begin, whole.end - 1);
    steps.end = maximum(steps.end, steps.begin + 1);
    box.insert(box.begin(), steps);
    return box;
  }

  void make_tile(Block& block, const Box& box, const Partials& partials, const Expr& part) const {
    const Memory own = partials.memory_of(block, part);
    const Nest& nest = product_.epilogue.nest;
    const Expr element = own.program().load(nest.writes[0].tensor, nest.writes[0].index);
    Matrix sums = sums_;
    const Expr is_in_place = product_.accumulates_in_place
                                 ? use_in_place(block, sums, own, element, nest.loops, box)
                                 : boolean(false);
    const Box live = live_part(block, box, sums);
    Block multiplying;
    multiply(multiplying, live, sums);
    append(block,
           when(lt(0, length_in(live, rows_) * length_in(live, columns_)), std::move(multiplying)));

    if (product_.scale) {
      append(block,
             lower_nest(*product_.scale, with_tile(block, own, sums_, box), box, context_.target));
    }
    const Memory memory = with_tile(block, own, sums_, box);
    Block epilogue = when(~is_in_place, lower_nest(partials.nest_of(product_.epilogue, part),
                                                   memory, box, context_.target));
    if (!product_.fallback) return append(block, std::move(epilogue));
    const Expr has_nan = invoke(block, "ow_any_nan",
                                {code_of(type_), length_in(live, rows_), length_in(live, columns_),
                                 sums.address, sums.stride});
    block.emplace_back(
        If{eq(has_nan, 0), std::move(epilogue),
           lower_nest(partials.nest_of(*product_.fallback, part), memory, box, context_.target)});
  }

  TiledProduct product_;
  const Context& context_;
  DType type_;
  Facts facts_ = context_.memory.facts();
  Block block_;
  Side rows_;
  Side columns_;
  Side inner_;
  Matrix left_{};
  Matrix right_{};
  Matrix sums_{};
  Expr scratch_ = variable("scratch");
  Expr scratch_bytes_ = 0;
  Expr spare_ = 0;
};

}  // namespace

Block lower_product(const TiledProduct& product, const Context& context) {
  return ProductLowering(product, context).run();
}

}  // namespace opwright::loops
