#pragma once

#include <set>
#include <vector>

#include "cpu/schedule/nest_planner.h"

namespace opwright {

/// The first half of `fuse_steps`. Joins the steps that touch each large temporary, with those that
/// stand between them, wherever all of them can be cut along its leading axes.
std::vector<Step> fuse_around_large(StoragePlanner& storage, NestPlanner& nests,
                                    const std::set<TensorId>& large, std::vector<Step> steps);

}  // namespace opwright
