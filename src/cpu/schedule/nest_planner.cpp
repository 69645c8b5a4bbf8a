#include "cpu/schedule/nest_planner.h"

#include <algorithm>
#include <cmath>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/fallback.h"
#include "analysis/variables.h"
#include "cpu/schedule/tiled_product.h"

namespace opwright {
namespace {

/// The ways in which a nest may be divided among tasks.
ParallelNest parallelise(const Program& program, VectorNest body) {
  ParallelNest parallel{std::move(body)};
  const Nest& nest = parallel.body.nest;
  const Exprs owned = parallel_variables(Facts(program), nest);
  const bool merges = std::ranges::none_of(nest.writes, [](const Write& write) {
    return write.combine == Combine::Assign ||
           (write.combine == Combine::Add && write.value->type == DType::Bool);
  });
  for (const Loop& loop : nest.loops) {
    if (!is_rectangular(loop, nest.loops)) continue;
    if (contains(owned, loop.variable)) {
      parallel.parallel_loops.push_back(loop.variable);
    } else if (merges) {
      parallel.reduction_loops.push_back(loop.variable);
    }
  }
  const Write& first = nest.writes[0];
  if (first.start || nest.targets().size() > 1) return parallel;
  const Exprs variables = variables_of(nest.loops);
  for (const int axis : program.tensors[first.tensor].layout) {
    const auto is_open = [&](const Expr& variable) {
      return uses(first.index[axis], variable) && !contains(parallel.parallel_loops, variable);
    };
    if (!parallel.band_axis && std::ranges::any_of(variables, is_open)) parallel.band_axis = axis;
  }
  return parallel;
}

bool is_tiny(const MatrixProduct& product) {
  return estimate(joined({product.rows, product.columns, product.inner})) <=
             costs::kLargestTinyProduct &&
         !product.batch.empty();
}

}  // namespace

ParallelNest NestPlanner::plan(const Nest& nest, double runs) {
  return parallelise(program_, vectoriser_.commit(nest, vectoriser_.choose(nest, runs)));
}

/// Vectors run along a summed loop, so that a branch skips each element that needs no redo.
ParallelNest NestPlanner::plan_fallback(const Nest& nest) {
  VectorChoice best{.cost = INFINITY};
  for (const Expr& variable : variables_of(nest.loops)) {
    VectorChoice choice = vectoriser_.weigh(nest, variable, 0);
    if (!nest.is_indexed_by(variable) && choice.cost < best.cost) best = std::move(choice);
  }
  return parallelise(program_, vectoriser_.commit_fallback(nest, best));
}

ParallelNest NestPlanner::plan_copy(TensorId from, TensorId to, const Span& span) {
  const Exprs axes = axis_variables(program_.tensors[to].shape.size());
  const Compute copy{.result = to, .axes = axes, .init = program_.load(from, axes), .span = span};
  return plan(init_nest(program_, copy), 0);
}

Step NestPlanner::plan_stage(const Compute& stage, const Nest& nest, double runs) {
  if (match_fallback(stage)) return plan_fallback(nest);
  const std::optional<MatrixProduct> product = match_product(program_, stage);
  if (!product || is_tiny(*product) ||
      parallel_variables(Facts(program_), nest).size() + product->inner.size() != nest.loops.size())
    return plan(nest, runs);
  return tile_product(storage_, vectoriser_, nest, *product, runs);
}

void forbid_privatising(Step& step) {
  if (auto* parallel = std::get_if<ParallelNest>(&step)) parallel->reduction_loops.clear();
  if (auto* product = std::get_if<TiledProduct>(&step)) product->may_privatise = false;
}

}  // namespace opwright
