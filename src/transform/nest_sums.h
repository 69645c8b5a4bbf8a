#pragma once

#include "ir/program.h"

namespace opwright {

/// Sums over some of a stage's loops first, where the factors that use them ignore another loop.
///
///     y[i, l] += a[i, j] * b[j, k] * c[k, l]
///       ->   y[i, l] += sum(a[i, j] * b[j, k] for j) * c[k, l]
///
/// A long inner sum gets a stage of its own by `lift`. A short loop that costly factors ignore
/// is unrolled instead, so that they are computed once.
///
/// Every loop must run at least once, and no guard may use one that is summed first, so a factor
/// never meets a sum of no terms. Two values of the source that it does not multiply by each other
/// are multiplied only in float64, where no product of a few float32 values overflows or
/// underflows. An inner sum may still overflow, or hide the signs that an infinite factor would
/// meet, so a sum of the source keeps its loops as a fallback (`analysis/fallback.h`).
Program nest_sums(Program program);

}  // namespace opwright
