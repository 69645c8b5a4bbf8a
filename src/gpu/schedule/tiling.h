#pragma once

#include "gpu/schedule/schedule.h"

namespace opwright::gpu {

/// Gives each scope of a group its axes, with at most one of rows and one of lanes on any path.
///
/// The loop with the shortest steps through memory runs along the lanes, so that accesses coalesce.
/// The rows take the other loops of the grid; or, if those are too few to fill the device, the
/// loops within. Around a product, its own rows and columns are the two. Blocks shrink as the
/// values that fill them grow in number, so that they stay in registers.
///
/// Fails if the tree cuts a side of a product too short for tensor cores.
bool choose_tiles(const Context& context, Group& group);

}  // namespace opwright::gpu
