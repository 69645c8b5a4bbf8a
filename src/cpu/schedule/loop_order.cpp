#include "cpu/schedule/loop_order.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <tuple>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "cpu/schedule/costs.h"

namespace opwright {
namespace {

/// The mean logarithm of the strides that `variable` takes. Large tensors weigh the most.
double mean_log_stride(const Program& program, const Exprs& accesses, const Expr& variable) {
  double sum = 0;
  double weights = 0;
  for (const Expr& access : accesses) {
    if (!uses(access, variable)) continue;
    const Tensor& tensor = program.tensors[access->tensor];
    double stride = 0;
    double axis_stride = 1;
    for (const int axis : std::views::reverse(tensor.layout)) {
      if (const std::optional<Affine> line = as_affine(access[axis], variable)) {
        stride += axis_stride * std::abs(static_cast<double>(estimate(line->slope)));
      }
      axis_stride *= static_cast<double>(estimate(tensor.shape[axis]));
    }
    if (stride == 0) continue;
    sum += estimate(tensor) * std::log2(stride);
    weights += estimate(tensor);
  }
  return weights == 0 ? INFINITY : sum / weights;
}

/// Whether a short loop shifts the index that `variable` walks along.
bool slides(const Loops& loops, const Expr& access, const Expr& variable) {
  return std::ranges::any_of(access->args, [&](const Expr& index) {
    const auto is_window = [&](const Loop& loop) {
      return loop.variable != variable && estimate(loop) <= costs::kLongestWindow &&
             uses(index, loop.variable);
    };
    return uses(index, variable) && as_affine(index, variable) && !index->reads_memory &&
           std::ranges::any_of(loops, is_window);
  });
}

}  // namespace

Nest order_loops(const Program& program, Nest nest, const Expr& vector_axis) {
  const Exprs accesses = accesses_of(program, nest);
  std::vector<std::tuple<bool, bool, double, std::size_t>> ranks;
  for (const Loop& loop : nest.loops) {
    const double log_stride = mean_log_stride(program, accesses, loop.variable);
    // A short loop that moves only computed places moves them little.
    const bool is_near = std::isinf(log_stride) && estimate(loop) <= costs::kLongestUnrolledLoop;
    ranks.emplace_back(!nest.is_indexed_by(loop.variable), loop.variable == vector_axis,
                       is_near ? 0 : -log_stride, ranks.size());
  }
  std::ranges::sort(ranks);
  // The masks at the edges of a sliding window are costly, so each strip of columns keeps its own
  // for all of the rows.
  for (std::size_t i = 1; i < ranks.size() && std::get<0>(ranks.back()); ++i) {
    const Loop& rows = nest.loops[std::get<std::size_t>(ranks[i - 1])];
    const auto is_image = [&](const Expr& access) {
      return slides(nest.loops, access, vector_axis) && slides(nest.loops, access, rows.variable);
    };
    if (nest.loops[std::get<std::size_t>(ranks[i])].variable == vector_axis &&
        nest.is_indexed_by(rows.variable) == nest.is_indexed_by(vector_axis) &&
        !as_integer(rows.extent()) && std::ranges::any_of(accesses, is_image)) {
      std::swap(ranks[i - 1], ranks[i]);
      break;
    }
  }

  const Exprs movable = parallel_variables(Facts(program), assignments_of(nest));
  Loops ordered;
  const auto place = [&](const auto& self, std::size_t position) -> void {
    const Loop& loop = nest.loops[position];
    if (contains(variables_of(ordered), loop.variable)) return;
    for (std::size_t earlier = 0; earlier < position; ++earlier) {
      const Expr& variable = nest.loops[earlier].variable;
      const bool collide = !contains(movable, variable) && !contains(movable, loop.variable);
      if (collide || bounds_use({loop}, variable)) self(self, earlier);
    }
    ordered.push_back(loop);
  };
  for (const auto& rank : ranks) place(place, std::get<std::size_t>(rank));
  nest.loops = std::move(ordered);
  return nest;
}

}  // namespace opwright
