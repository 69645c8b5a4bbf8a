#pragma once

#include "cpu/loops/runtime_calls.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// The statements that divide a nest among tasks, for the sizes at hand, and run them.
Block lower_parallel(const ParallelNest& parallel, const Context& context);

}  // namespace opwright::loops
