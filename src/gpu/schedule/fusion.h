#pragma once

#include <vector>

#include "gpu/schedule/schedule.h"

namespace opwright::gpu {

/// Gathers tasks into as few launches as keep the device busy and the accesses coalesced.
///
/// A nest joins the group of one that it reads, as an epilogue or as the next step along a row, or
/// of one that reads the same data. The rest wait for a later launch. Groups that wait for nothing
/// more share theirs, but for products, whose blocks need other resources.
std::vector<Step> fuse(Context& context, std::vector<Task> tasks);

}  // namespace opwright::gpu
