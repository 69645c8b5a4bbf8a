#pragma once

#include <set>

#include "ir/program.h"

namespace opwright::portable {

/// Keeps only a window of each of `histories`, whose length has no bound. What reads one, step by
/// step, does so a block of steps at a time, and first runs the scan that wrote it again:
///
///     scan t in range(n): h[t] = ...           scan block in reversed(range(n / 256)):
///     scan t in reversed(range(n)): h[t]   ->      scan t in range(...): w[t - 256 * block] = ...
///                                                  scan k in reversed(range(256)): w[k]
///
/// That serves any count in fixed memory, at a cost that is quadratic in the number of blocks. A
/// history that is written or read in another way stays.
Program recompute_histories(Program program, std::set<TensorId> histories);

}  // namespace opwright::portable
