#pragma once

#include "gpu/schedule/recurrence.h"

namespace opwright::gpu {

/// Puts a barrier between any two jobs that touch the same memory, unless both only read. Any
/// thread may hold any element, so their indices do not matter; but a streamed job needs none
/// between its own steps. It also tells each job whether it overwrites what it reads.
void place_barriers(Recurrence& recurrence);

}  // namespace opwright::gpu
