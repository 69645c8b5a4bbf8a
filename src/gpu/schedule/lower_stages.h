#pragma once

#include <vector>

#include "gpu/schedule/nest.h"

namespace opwright::gpu {

/// The program's stages as tasks, none of which has a race. It declares the temporaries that they
/// need. The host's library makes no product that is among `own`.
///
/// | Stage | Tasks |
/// | --- | --- |
/// | Pointwise, or a gather | One nest that stores each element once |
/// | A scatter | A nest for the start, and one of atomics. For floats, see `float_scatters.h` |
/// | Assignments that collide | Scatters that find the last writer, and then its stores |
/// | A sort | A nest that counts the keys before each, or the host's sort for long rows |
/// | A scan | Nests that fill its results, and a recurrence. See `lower_scan.h` |
std::vector<Task> lower_stages(Context& context, std::span<const TensorId> own);

}  // namespace opwright::gpu
