#include "gpu/schedule/step_tiles.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "gpu/schedule/locality.h"
#include "gpu/schedule/products.h"
#include "gpu/schedule/registers.h"
#include "gpu/schedule/tiling.h"

namespace opwright::gpu {
namespace {

constexpr int kLikelySteps = 32;

/// The rows that some product has for its own, if there is a product.
std::optional<Exprs> orient_products(const Context& context, const Exprs& rows,
                                     std::span<Job* const> jobs) {
  std::optional<Exprs> blocked;
  for (Job* job : jobs) {
    Nest& nest = job->group.nests[0];
    if (!nest.product) continue;
    Product& product = *nest.product;
    if (common(product.rows, rows).empty() && !common(product.columns, rows).empty()) {
      std::swap(product.left, product.right);
      std::swap(product.rows, product.columns);
    }
    const Exprs kept = variables_of(nest.kept);
    const Exprs own = common(rows, product.rows);
    product.rows = common(product.rows, kept);
    product.columns = common(without(product.columns, rows), kept);
    const bool has_rows = !job->group.root.loops.empty();
    const bool suits =
        !has_rows || !blocked || (blocked->empty() ? own.empty() : is_subset(*blocked, own));
    if (!suits || !is_wide(context, loops_of(nest.kept, product.columns))) {
      nest.product.reset();
    } else if (has_rows && !blocked) {
      blocked = own;
    }
  }
  return blocked;
}

/// A power of four for the most iterations that one row has in a job, up to `most`. A job outside
/// the innermost loops runs less often, and counts for less.
int width_of(const Context& context, const Exprs& rows, std::span<Job* const> jobs, int most) {
  const int deepest = std::ranges::max(jobs, {}, &Job::depth)->depth;
  Expr widest = 1;
  for (const Job* job : jobs) {
    const int rarity = job->depth < deepest ? kLikelySteps : 1;
    const Expr cap = most * rarity;
    Expr iterations = 1;
    for (const Loop& loop : loops_without(job->nest().loops(), joined({rows, job->ordered}))) {
      const Expr extent = context.is_static(loop)
                              ? loop.end
                              : constant_extent(loop).value_or(context.grains.least_lanes);
      iterations = minimum(iterations * minimum(extent, cap), cap);
    }
    widest = maximum(widest, iterations / rarity);
  }
  int width = 1;
  while (width < most && !context.holds(le(widest, width))) width *= 4;
  return width;
}

int height_for(const Context& context, const Loops& rows, int width) {
  const Grains& grains = context.grains;
  const Expr count = iterations_of(rows);
  int height = std::clamp(grains.threads / width, 1, grains.least_lanes);
  while (height > 1 && context.holds(le(count, std::max(height / 4, 1))))
    height = std::max(height / 4, 1);
  // With programs to spare, a block that is four times as tall has wider accesses.
  if (height * width <= grains.threads &&
      context.holds(le(8 * grains.enough_programs * height, count)))
    height *= 4;
  return height;
}

}  // namespace

RowTiles tile_rows(const Context& context, const Loops& rows, std::span<Job* const> jobs) {
  const Grains& grains = context.grains;
  const std::optional<Exprs> side = orient_products(context, variables_of(rows), jobs);
  const int width = width_of(context, variables_of(rows), jobs, 8 * grains.threads);
  const std::vector nests = mapped(jobs, [](const Job* job) { return job->nest(); });
  const Locality locality(context.program, nests);

  RowTiles tiles;
  Loops blocked = locality.sorted(side ? loops_of(rows, *side) : rows);
  if (!blocked.empty()) tiles.height = side ? kLeastSide : height_for(context, blocked, width);
  if (tiles.height == 1) blocked.clear();
  // What depends on the other loops alone is then loaded once for a block.
  if (blocked.size() > 1 && context.holds(le(4 * tiles.height, blocked.back().end)))
    blocked = {blocked.back()};
  Scope& root = tiles.grid.root;
  root.loops = rows;
  for (const Loop& loop : loops_without(rows, variables_of(blocked))) root.axes.push_back({{loop}});
  if (!blocked.empty()) {
    root.axes.push_back(
        {blocked, Dimension::Rows, tiles.height, false, locality.is_dense(blocked.back())});
  }

  const int elements = tiles.height * width;
  tiles.tile = std::clamp(elements, 4 * grains.threads, 8 * grains.threads);
  tiles.tile = std::max(tiles.tile, tiles.height);
  // A warp of AMD's has twice the threads.
  const int warp = context.settings.is_amd ? 64 : 32;
  tiles.grid.warps = std::max(std::min(elements, elements > 512 ? 256 : 128) / warp, 1);
  return tiles;
}

void tile_job(const Context& context, const RowTiles& rows, const Registers& registers, Job& job) {
  Scope& root = job.group.root;
  Scope scope{.nest = 0};
  for (const Loops& loops :
       {job.nest().reduced, loops_without(job.nest().kept, variables_of(root.loops))}) {
    if (!loops.empty()) scope = Scope{loops, {std::move(scope)}};
  }
  root.children = {std::move(scope)};
  const bool has_rows = !root.loops.empty() && rows.height > 1;
  choose_tiles(context, job.group,
               {has_rows ? rows.height : 0, rows.tile,
                whole_loops_of(context.program, registers, job), job.ordered});
}

}  // namespace opwright::gpu
