#pragma once

#include "ir/program.h"

namespace opwright::gpu {

/// Makes a cheap scatter pointwise, where each element can tell the few iterations that might reach
/// it. It then needs no fill and no atomics, and can be inlined.
///
///     d[i, label[i]] += g[i]   ->   d[i, k] = g[i] if k == label[i] else 0
///     d[2 * p + r] += g[p]     ->   d[i] = sum(g[(i - r) // 2] for r if (i - r) % 2 == 0 and ...)
///
/// An iteration that the scatter lacks meets only a select. Only the order of a short sum changes.
Program gather_scatters(Program program);

}  // namespace opwright::gpu
