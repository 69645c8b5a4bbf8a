#pragma once

#include <set>
#include <vector>

#include "cpu/schedule/nest_planner.h"

namespace opwright {

/// Loop fusion: joins steps that keep to the same rows of what they make, so that each chunk of
/// rows passes through all of them while it is in one core's cache.
///
///     s[i, j] += q[i, d] * k[j, d]
///     m[i] max= s[i, j]                        ->   for each chunk of i, on any thread:
///     y[i, d] += exp(s[i, j] - m[i]) * v[j, d]          the three steps, on that chunk
///
/// A step that sums across the rows may join too, if no other in the group reads its result. The
/// steps around the `large` temporaries are joined first, at any price, so that those never exist
/// whole. It runs last, so it also joins fills and transposed copies to the steps that they serve.
std::vector<Step> fuse_steps(StoragePlanner& storage, NestPlanner& nests,
                             const std::set<TensorId>& large, std::vector<Step> steps);

}  // namespace opwright
