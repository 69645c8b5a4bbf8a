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

/// What is settled for a nest that runs within a recurrence.
struct Frame {
  /// The block of the root's loops, or zero if the rows are free for another.
  int rows = 0;
  /// The elements of a block.
  int tile = 0;
  /// Loops that one block must hold, along the lanes or a product's depth, with that block.
  ExprMap<int> whole;
  /// Loops that must not be blocked.
  Exprs ordered;
};

/// The same for the scopes below the root, of a group with one nest.
void choose_tiles(const Context& context, Group& group, const Frame& frame);

}  // namespace opwright::gpu
