#pragma once

#include <cstddef>
#include <map>

#include "ir/program.h"

namespace opwright::portable {

/// Tensors, each with an axis whose length has no bound.
using Histories = std::map<TensorId, std::size_t>;

/// Whether each step of a scan writes only its own entry along an axis of a carry, and reads none.
bool is_history(const Program& program, const Scan& scan, const Carry& carry, std::size_t axis);

/// Keeps only a window of each of `histories`. What reads one, step by
/// step, does so a block of steps at a time, and first runs the scan that wrote it again:
///
///     scan t in range(n): h[t] = ...           scan block in reversed(range(n / 256)):
///     scan t in reversed(range(n)): h[t]   ->      scan t in range(...): w[t - 256 * block] = ...
///                                                  scan k in reversed(range(256)): w[k]
///
/// That serves any count in fixed memory, at a cost that is quadratic in the number of blocks. A
/// history that is written or read in another way stays.
Program recompute_histories(Program program, Histories histories);

}  // namespace opwright::portable
