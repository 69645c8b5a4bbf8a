#pragma once

#include <set>

#include "ir/program.h"

namespace opwright {

/// Copies what a stage's expressions load of `tensors` to temporaries, which it appends, and gives
/// the stage that reads those. Each is as large as the loops that its load uses.
///
///     for b: y[b] = table[b, step - 1]   ->   t[b] = table[b, step - 1];  y[b] = t[b]
///
/// A stage with updates still starts from the tensor itself.
Compute gather_loads(Program& program, Compute stage, const std::set<TensorId>& tensors);

/// Does that wherever a load would keep a chain from being updated in place: because it needs a
/// version that is gone by then, or one that its own stage is writing over.
Program gather_stale_reads(Program program);

}  // namespace opwright
