#pragma once

#include "ir/program.h"

namespace opwright {

/// Splits a scan in two where the history of its state would be much larger than all that it reads
/// and writes:
///
///     scan step in range(n)   ->   scan segment in range(n / 32): scan k in range(32)
///
/// Reverse mode then saves the state only between segments, and computes each segment again.
Program add_checkpoints(Program program);

}  // namespace opwright
