#pragma once

#include <vector>

#include "gpu/schedule/nest.h"

namespace opwright::gpu {

struct FloatScatter {
  /// Whether the result must hold the stage's `init` before the nests run.
  bool needs_start = false;
  std::vector<Nest> nests;
};

/// Adds floats whose targets collide. `atomics` is the stage's updates as a nest. Made as they
/// stand, they would lose the small terms of a long float32 sum, and round by the order of arrival.
///
/// | Case | Way |
/// | --- | --- |
/// | float64, or few terms for each element | The atomics as they stand |
/// | A large result with rows | Terms are counted by row. Only *hot* rows are summed in float64 |
/// | Any other | All is summed in float64 |
/// | Equal bits are wanted | Each term is cut in two, on grids so coarse that no addition rounds |
FloatScatter sum_floats(Context& context, const Compute& stage, Nest atomics);

}  // namespace opwright::gpu
