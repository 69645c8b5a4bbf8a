#pragma once

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Replaces each Unrolled loop by a copy of its body for each iteration.
Block unroll(Block block);

/// Runs the iterations of each Jammed loop `count` at a time, within one copy of the loops inside,
/// so that they share what they read.
///
///     for p in range(2):                  ->   for r in range(n):
///         for r in range(n):                       y[0] += x[r] * w[r]
///             y[p] += x[p + r] * w[r]              y[1] += x[r + 1] * w[r]
Block unroll_and_jam(Block block);

}  // namespace opwright::loops
