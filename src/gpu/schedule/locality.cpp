#include "gpu/schedule/locality.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/polynomial.h"
#include "analysis/variables.h"

namespace opwright::gpu {
namespace {

/// An access this much smaller than the largest hardly counts.
constexpr double kLightAccess = 16;
/// No cache hides a scattered write, as it may a read.
constexpr double kWrite = 3;

/// A quotient or a remainder moves no faster than its dividend.
double slope_of(const Expr& index, const Expr& variable) {
  if ((index->op == Op::FloorDiv || index->op == Op::Mod) && !uses(index[1], variable))
    return slope_of(index[0], variable);
  const std::optional<Affine> line = as_affine(index, variable);
  return line ? std::abs(static_cast<double>(estimate(line->slope))) : INFINITY;
}

}  // namespace

Locality::Locality(const Program& program, std::span<const Nest> nests) : program_(program) {
  ExprSet seen;
  for (const Nest& nest : nests) {
    const Loops loops = nest.loops();
    loops_ = joined({loops_, loops_without(loops, variables_of(loops_))});
    const std::vector<TensorId> own = writes_of(nest);
    for (const Expr& load : accesses_of(program, nest)) {
      const bool is_write = contains(own, load->tensor);
      if (!seen.insert(load).second) continue;
      accesses_.push_back({load, estimate(loops_behind(loops, {load})) * (is_write ? kWrite : 1)});
      heaviest_ = std::max(heaviest_, accesses_.back().weight);
    }
  }
}

double Locality::step_of(const Expr& load, const Loop& loop) const {
  const Tensor& tensor = program_.tensors[load->tensor];
  double stride = 1;
  double step = 0;
  for (const int axis : std::views::reverse(tensor.layout)) {
    if (uses(load[axis], loop.variable)) step += stride * slope_of(load[axis], loop.variable);
    stride *= static_cast<double>(std::max<std::int64_t>(estimate(tensor.shape[axis]), 1));
  }
  return step >= 1 ? step : INFINITY;
}

double Locality::score(const Loop& loop) const {
  const auto [entry, is_new] = scores_.try_emplace(loop.variable);
  if (is_new) {
    for (const Access& access : accesses_)
      entry->second += access.weight / step_of(access.load, loop);
  }
  return entry->second;
}

Loops Locality::sorted(Loops loops) const {
  std::ranges::stable_sort(loops, {}, [&](const Loop& loop) { return score(loop); });
  return loops;
}

bool Locality::is_dense(const Loop& loop) const {
  return std::ranges::any_of(accesses_, [&](const Access& access) {
    return access.weight * kLightAccess > heaviest_ && step_of(access.load, loop) == 1;
  });
}

bool Locality::continues(const Loop& outer, const Loop& inner) const {
  return std::ranges::all_of(accesses_, [&](const Access& access) {
    const Expr& load = access.load;
    const Exprs both = {outer.variable, inner.variable};
    const auto users =
        std::ranges::count_if(load->args, [&](const Expr& e) { return uses_any(e, both); });
    const Tensor& tensor = program_.tensors[load->tensor];
    const auto pair = std::ranges::adjacent_find(tensor.layout, [&](int first, int second) {
      return load[first] == both[0] && load[second] == both[1] && tensor.shape[second] == inner.end;
    });
    return users == 0 || (users == 2 && pair != tensor.layout.end());
  });
}

Exprs Locality::sampled_with(const Loop& loop) const {
  Exprs variables;
  for (const Access& access : accesses_) {
    const Exprs computed = filtered(access.load->args, [](auto& e) { return cost_of(e) > 0; });
    const Exprs used = variables_in(loops_, computed);
    if (contains(used, loop.variable)) variables = united(variables, used);
  }
  return variables;
}

int Locality::count_using(const Exprs& a, const Exprs& b) const {
  return static_cast<int>(std::ranges::count_if(accesses_, [&](const Access& access) {
    return uses_any(access.load, a) && uses_any(access.load, b);
  }));
}

}  // namespace opwright::gpu
