#pragma once

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Runs the iterations of each Vectorised loop in the lanes of vectors: `unroll` vectors at a time
/// while that many remain, and then single ones, the last under a mask.
///
///     for i in range(n):        ->   lane = lanes(8)
///         y[i] = x[i]                for first in range(0, n // 8 * 8, 8):
///                                        y[first + lane] = x[first + lane]
///                                    ...and the same under inside(lane, n - first)
Block vectorise(Block block);

}  // namespace opwright::loops
