#pragma once

#include "loops/memory.h"
#include "schedule/schedule.h"

namespace opwright::loops {

/// Statements for a nest's innermost loop. Where it takes vectors from rows that a tensor of
/// indices names, which no hardware can foresee, they fetch the rows that are a few indices ahead.
Block prefetches_for(const VectorNest& plan, const Memory& memory);

}  // namespace opwright::loops
