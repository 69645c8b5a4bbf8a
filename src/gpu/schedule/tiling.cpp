#include "gpu/schedule/tiling.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/facts.h"
#include "analysis/variables.h"
#include "gpu/schedule/locality.h"
#include "gpu/schedule/products.h"
#include "ir/traverse.h"

namespace opwright::gpu {
namespace {

/// A shorter inner loop, such as a window's, runs an iteration at a time.
constexpr std::int64_t kShortestBlocked = 16;

/// The dimensions that enclosing scopes have taken, by their blocks. Zero if free.
struct Taken {
  int rows = 0;
  int lanes = 0;
};

class Tiler {
 public:
  Tiler(const Context& context, Group& group)
      : context_(context),
        grains_(context.grains),
        group_(group),
        locality_(context.program, group.nests),
        facts_(context.program) {}

  bool run() {
    const auto product = std::ranges::find_if(
        group_.nests, [](const Nest& nest) { return nest.product.has_value(); });
    if (product != group_.nests.end())
      return tile_product(static_cast<int>(product - group_.nests.begin()));
    const Loops candidates =
        locality_.sorted(joined({inner_loops(group_.root), group_.root.loops}));
    if (!candidates.empty()) lane_ = candidates.back().variable;
    tile_ = grains_.threads * elements_for_a_thread();
    // A warp of AMD's has twice the threads.
    group_.warps = context_.settings.is_amd ? 2 : 4;
    const Taken taken = contains(variables_of(group_.root.loops), lane_) ? tile_root_with_lanes()
                                                                         : tile_root_as_rows();
    for (Scope& child : group_.root.children) tile_inner(child, taken);
    return true;
  }

  void run_in(const Frame& frame) {
    tile_ = frame.tile;
    is_in_step_ = true;
    settled_ = frame.ordered;
    Taken taken{frame.rows};
    const Nest& nest = group_.nests[0];
    std::vector<Scope*> path;
    for (Scope* scope = group_.root.children.data(); scope->nest < 0;
         scope = scope->children.data()) {
      path.push_back(scope);
      for (const Loop& loop : scope->loops) {
        const auto whole = frame.whole.find(loop.variable);
        if (whole == frame.whole.end()) continue;
        const bool is_depth = nest.product && !is_kept(loop);
        scope->axes.push_back({{loop},
                               is_depth ? Dimension::Depth : Dimension::Lanes,
                               whole->second,
                               true,
                               locality_.is_dense(loop)});
        settled_.push_back(loop.variable);
        if (!is_depth) taken.lanes = whole->second;
      }
    }
    if (nest.product) return tile_product_in(path, *nest.product, taken);
    const Loops candidates = locality_.sorted(inner_loops(group_.root));
    if (taken.lanes == 0 && !candidates.empty()) lane_ = candidates.back().variable;
    tile_inner(group_.root.children[0], taken);
  }

 private:
  bool is_long(const Loop& loop) const {
    return facts_.range_of(canonical(loop.extent())).high >= kShortestBlocked;
  }

  Loops long_ones(Loops loops) const {
    std::erase_if(loops, [&](const Loop& loop) { return !is_long(loop); });
    return loops;
  }

  /// Those of a scope's loops that may be blocked: the long ones, and those that some nest keeps.
  Loops blockable(const Scope& scope) const {
    Loops loops = scope.loops;
    std::erase_if(loops, [&](const Loop& loop) {
      return contains(settled_, loop.variable) ||
             (!is_long(loop) && !(is_kept(loop) && locality_.is_dense(loop)));
    });
    return loops;
  }

  bool is_kept(const Loop& loop) const {
    return std::ranges::any_of(group_.nests, [&](const Nest& nest) {
      return contains(variables_of(nest.kept), loop.variable);
    });
  }

  /// The blockable loops below a scope.
  Loops inner_loops(const Scope& scope) const {
    Loops loops;
    for (const Scope& child : scope.children)
      loops = joined({loops, blockable(child), inner_loops(child)});
    return loops;
  }

  /// Whether some inner loop's length is data that changes from one of `loops`' rows to the next.
  bool has_ragged_rows(const Loops& loops) const {
    return std::ranges::any_of(inner_loops(group_.root), [&](const Loop& loop) {
      return loop.extent()->reads_memory && uses_any(loop.extent(), variables_of(loops));
    });
  }

  /// A guess at the registers that some nests need for each element of a block of `a` by `b`.
  int pressure(const std::vector<int>& nests, const Exprs& a, const Exprs& b) const {
    Exprs roots;
    double count = 0;
    for (const int index : nests) {
      const Nest& nest = group_.nests[index];
      for (const Write& write : nest.writes)
        roots = joined({roots, {context_.program.load(write.tensor, write.index), write.value}});
      for (const Accumulation& sum : nest.accumulations) {
        if (!nest.product) roots = joined({roots, {sum.value, sum.guard}});
        count += 2;
      }
    }
    // Most operations leave nothing that lives long.
    const auto fills_block = [&](const Expr& e) { return uses_any(e, a) && uses_any(e, b); };
    for (const Expr& e : nodes_of(roots, fills_block)) {
      const double width = e->type == DType::Float64 ? 2 : 1;
      count += width * (e->op == Op::Reduce ? 2 : e->op == Op::Load ? 1 : 1.0 / 24);
    }
    return static_cast<int>(count);
  }

  /// More keep more loads in flight, which matters most to a loop that does little else.
  int elements_for_a_thread() const {
    std::vector<int> leaves;
    int registers = 0;
    for (const Scope& child : group_.root.children) {
      if (child.nest >= 0) leaves.push_back(child.nest);
      if (lane_)
        registers = std::max(
            registers, pressure(child.nest >= 0 ? leaves : nests_in(child), {lane_}, {lane_}));
    }
    const Loops loops = all_loops();
    if (std::ranges::all_of(loops, [&](const Loop& loop) { return is_rectangular(loop, loops); })) {
      const auto is_split = [](const Nest& nest) { return static_cast<bool>(nest.parts); };
      if (registers <= 4 && std::ranges::any_of(group_.nests, is_split)) return 16;
      if (registers <= 8) return 8;
    }
    return registers <= 48 ? 4 : registers <= 96 ? 2 : 1;
  }

  /// The least power of two that holds `loops`, up to `most`. Short lengths share a class.
  int fitted(const Loops& loops, int most) const {
    if (const std::optional<double> count = constant_iterations(loops)) {
      const auto wanted = static_cast<unsigned>(std::clamp<double>(*count, 1, most));
      return static_cast<int>(std::bit_ceil(wanted));
    }
    int block = std::min(most, grains_.least_lanes / 2);
    while (block < most && !context_.holds(le(iterations_of(loops), block))) block *= 2;
    return block;
  }

  /// A block that is as large as may be, for a loop whose length would make needless classes.
  int filled(const Loops& loops, int most) const {
    return constant_iterations(loops) ? fitted(loops, most) : most;
  }

  /// The same for the grid's rows, which may be a batch. Only far fewer of them make a class.
  int height_for(const Loops& rows, int most) const {
    int block = filled(rows, most);
    while (block > 1 && context_.holds(le(iterations_of(rows), std::max(block / 4, 1))))
      block = std::max(block / 4, 1);
    return block;
  }

  Axis axis_of(const Loops& loops, Dimension dimension, int block, bool may_be_whole) const {
    const auto runs = [&](const Loop& loop) { return facts_.proves(lt(loop.begin, loop.end)); };
    return {loops, dimension, block,
            may_be_whole && std::ranges::all_of(loops, runs) &&
                context_.holds(le(iterations_of(loops), block)),
            locality_.is_dense(loops.back())};
  }

  /// Blocks `loops`, unless the block would be a single iteration. Gives the block, or else 0.
  int add_axis(Scope& scope, const Loops& loops, Dimension dimension, int block,
               bool may_be_whole = false) const {
    if (loops.empty() || block <= 1) return 0;
    scope.axes.push_back(
        axis_of(loops, dimension, block, may_be_whole || constant_iterations(loops)));
    return block;
  }

  /// Gives the loops that are not blocked an axis each, and puts the axes in order. Within a
  /// program that is the source's, where a loop follows those that its bounds use.
  void finish(Scope& scope) const {
    Loops left = scope.loops;
    for (const Axis& axis : scope.axes) left = loops_without(left, variables_of(axis.loops));
    for (const Loop& loop : left) scope.axes.push_back({{loop}});
    const bool is_grid = &scope == &group_.root;
    std::ranges::stable_sort(scope.axes, {}, [&](const Axis& axis) {
      if (is_grid) return locality_.score(axis.loops.back());
      if (axis.dimension == Dimension::Depth) return static_cast<double>(scope.loops.size());
      return static_cast<double>(
          std::ranges::min(positions_of(variables_of(axis.loops), variables_of(scope.loops))));
    });
  }

  /// The lane loop, with the loops around it that fill its blocks or share its addresses' cost.
  Loops lane_loops(const Loops& sorted, int short_row) const {
    const Loops sampled =
        loops_of(sorted, common(variables_of(sorted), locality_.sampled_with(sorted.back())));
    if (!sampled.empty() && sampled.size() < sorted.size()) return sampled;
    auto first = sorted.end() - 1;
    while (first != sorted.begin() &&
           (locality_.continues(first[-1], *first) ||
            context_.holds(le(iterations_of({first, sorted.end()}), short_row))))
      --first;
    return {first, sorted.end()};
  }

  Taken tile_root_with_lanes() {
    Scope& root = group_.root;
    const Loops sorted = locality_.sorted(root.loops);
    Loops lanes = lane_loops(sorted, grains_.least_lanes / 4);
    const Loops rows = loops_without(sorted, variables_of(lanes));
    const bool is_ragged = has_ragged_rows(rows);
    const auto fills = [&](std::int64_t programs, int tile) {
      return context_.holds(le(programs * tile, iterations_of(sorted)));
    };
    // Where a program has a loop to run, it is better to have more programs.
    const int least_tile = std::min(tile_, 4 * grains_.threads);
    const bool has_loop =
        std::ranges::any_of(root.children, [](const Scope& child) { return !child.loops.empty(); });
    const bool blocks_within = !long_ones(inner_loops(root)).empty() &&
                               (is_ragged || !fills(grains_.enough_programs / 2, least_tile));
    if (has_loop && !blocks_within && !fills(grains_.enough_programs, tile_)) tile_ = least_tile;
    Taken taken;
    if (blocks_within) {
      if (!is_ragged) lanes = lane_loops(sorted, grains_.least_lanes - 1);
      const int most = grains_.least_lanes * (is_ragged ? 4 : 1);
      taken.lanes = add_axis(root, lanes, Dimension::Lanes, std::min(fitted(lanes, most), tile_));
    } else if (rows.empty()) {
      taken.lanes = add_axis(root, lanes, Dimension::Lanes, filled(lanes, tile_));
      taken.rows = 1;
    } else {
      // A square serves a transposition, where another loop is dense in other accesses.
      const int most = grains_.least_lanes * (locality_.is_dense(rows.back()) ? 1 : 4);
      const int height = height_for(rows, tile_ / fitted(lanes, std::min(most, tile_)));
      taken.lanes = add_axis(root, lanes, Dimension::Lanes, fitted(lanes, tile_ / height));
      taken.rows = std::max(add_axis(root, rows, Dimension::Rows, height), 1);
    }
    finish(root);
    return taken;
  }

  Taken tile_root_as_rows() {
    Scope& root = group_.root;
    Taken taken;
    if (!root.loops.empty() && !has_ragged_rows(root.loops)) {
      const Loops walk = walk_along_lanes(root);
      // If no access is new in each row and each lane, a squarer block loads less.
      const bool streams = locality_.count_using(variables_of(root.loops), {lane_}) > 0;
      const int most = streams ? tile_ : std::min(tile_, 4 * grains_.least_lanes);
      const int height = height_for(root.loops, tile_ / fitted(walk, most));
      taken.rows =
          std::max(add_axis(root, locality_.sorted(root.loops), Dimension::Rows, height), 1);
    }
    finish(root);
    return taken;
  }

  /// What a scope would take as one axis: its best loop, and with a static one all such.
  Loops best_walk(const Loops& candidates) const {
    Loops loops = locality_.sorted(candidates);
    if (loops.empty()) return {};
    if (!context_.is_static(loops.back())) return {loops.back()};
    std::erase_if(loops, [&](const Loop& loop) { return !context_.is_static(loop); });
    return loops;
  }

  /// The walk of the first scope that has the lane loop.
  Loops walk_along_lanes(const Scope& scope) const {
    if (contains(variables_of(scope.loops), lane_)) return best_walk(blockable(scope));
    for (const Scope& child : scope.children) {
      if (Loops found = walk_along_lanes(child); !found.empty()) return found;
    }
    return {};
  }

  void tile_inner(Scope& scope, Taken taken) const {
    const Loops below =
        contains(variables_of(scope.loops), lane_) ? Loops() : walk_along_lanes(scope);
    Loops left = blockable(scope);
    if (taken.lanes == 0 && below.empty()) {
      const Loops walk = best_walk(left);
      const bool is_ragged = !walk.empty() && !is_rectangular(walk[0], all_loops());
      const int most =
          std::min(tile_ / std::max(taken.rows, 1), is_ragged ? 2 * grains_.least_lanes : tile_);
      const bool has_rows = is_in_step_ || !group_.root.loops.empty();
      taken.lanes = add_axis(scope, walk, Dimension::Lanes,
                             has_rows ? fitted(walk, most) : filled(walk, most), has_rows);
      left = loops_without(left, variables_of(walk));
    }
    if (taken.rows == 0) {
      const Loops walk = best_walk(left);
      const int lanes = below.empty() ? taken.lanes : fitted(below, 4 * grains_.least_lanes);
      const int most = std::max(tile_ / std::max(lanes, 1), 1);
      const bool is_ragged = !walk.empty() && !is_rectangular(walk[0], all_loops());
      const int block = is_ragged ? std::min(most, grains_.least_lanes) : fitted(walk, most);
      taken.rows = add_axis(scope, walk, Dimension::Rows, block, !is_ragged);
    }
    finish(scope);
    for (Scope& child : scope.children) tile_inner(child, taken);
  }

  Loops all_loops() const {
    Loops loops;
    for (const Nest& nest : group_.nests) loops = joined({loops, nest.loops()});
    return loops;
  }

  /// A side of a product. Windows around one long loop stay out of the block, so that what depends
  /// on them alone is computed once; unless they are what lies side by side, and cost little.
  Loops side_of(const Loops& loops) const {
    const Loops sorted = locality_.sorted(loops);
    const Loops lengthy = long_ones(sorted);
    const bool peels = sorted.size() > 1 && lengthy.size() == 1 &&
                       (is_long(sorted.back()) || !locality_.sampled_with(sorted.back()).empty()) &&
                       context_.holds(le(kLeastSide, lengthy[0].extent()));
    return peels ? lengthy : sorted;
  }

  bool tile_product(int index) {
    const Nest& nest = group_.nests[index];
    const Product& product = *nest.product;  // NOLINT(bugprone-unchecked-optional-access)
    std::vector<Scope*> path = {&group_.root};
    while (path.back()->nest != index) {
      path.push_back(&*std::ranges::find_if(path.back()->children, [&](const Scope& child) {
        return contains(nests_in(child), index);
      }));
    }
    path.pop_back();

    const ProductTile tile = choose_product_tile(
        context_, nest, locality_, pressure(nests_in(group_.root), product.rows, product.columns));
    tile_ = tile.rows * tile.columns;
    group_.warps = tile.warps;
    group_.stages = tile.stages;
    if (!block_side(path, product.rows, Dimension::Rows, tile.rows) ||
        !block_side(path, product.columns, Dimension::Lanes, tile.columns))
      return false;
    block_depth(*path.back(), nest, tile.depth);

    Taken taken;
    for (Scope* scope : path) {
      finish(*scope);
      for (const Axis& axis : scope->axes) {
        if (axis.dimension == Dimension::Rows) taken.rows = axis.block;
        if (axis.dimension == Dimension::Lanes) taken.lanes = axis.block;
      }
      for (Scope& child : scope->children) {
        if (!contains(path, &child)) tile_inner(child, taken);
      }
    }
    return true;
  }

  /// Blocks the sides that a recurrence has left open.
  void tile_product_in(const std::vector<Scope*>& path, const Product& product, Taken taken) const {
    const Nest& nest = group_.nests[0];
    const ProductTile tile = choose_product_tile(context_, nest, locality_, 0);
    if (taken.rows == 0) block_side(path, product.rows, Dimension::Rows, tile.rows);
    if (taken.lanes == 0) block_side(path, product.columns, Dimension::Lanes, tile.columns);
    if (path.back()->axes.empty()) block_depth(*path.back(), nest, tile.depth);
    for (Scope* scope : path) finish(*scope);
  }

  void block_depth(Scope& scope, const Nest& nest, int most) const {
    const Loops summed = side_of(nest.reduced);
    add_axis(scope, summed, Dimension::Depth, std::max(fitted(summed, most), kLeastSide));
  }

  /// Blocks a side's loops in the innermost scope that has any.
  bool block_side(const std::vector<Scope*>& path, const Exprs& variables, Dimension dimension,
                  int most) const {
    for (Scope* scope : std::views::reverse(path)) {
      const Loops own = loops_of(scope->loops, common(variables_of(scope->loops), variables));
      if (own.empty()) continue;
      const Loops loops = side_of(own);
      add_axis(*scope, loops, dimension, std::max(fitted(loops, most), kLeastSide));
      return is_wide(context_, loops);
    }
    return false;
  }

  const Context& context_;
  const Grains& grains_;
  Group& group_;
  Locality locality_;
  Facts facts_;
  /// The variable of the loop that runs along the lanes.
  Expr lane_;
  /// The elements of a block.
  int tile_ = 0;
  bool is_in_step_ = false;
  /// The variables of the loops that a `Frame` has decided.
  Exprs settled_;
};

}  // namespace

bool choose_tiles(const Context& context, Group& group) {
  return Tiler(context, group).run();
}

void choose_tiles(const Context& context, Group& group, const Frame& frame) {
  Tiler(context, group).run_in(frame);
}

}  // namespace opwright::gpu
