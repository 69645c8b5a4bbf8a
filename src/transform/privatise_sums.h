#pragma once

#include "ir/program.h"

namespace opwright {

/// So many of a scan's terms may be added in float32.
inline constexpr std::int64_t kMostShortSteps = 64;

/// Gives a sum that a scan only adds to a carry of its own, which starts from zero. One that gets
/// terms from many steps is kept in float64, so that its error does not grow with their number. One
/// that gets them from all rows gains an axis for the rows, so that these stay independent:
///
///     scan: d_a[n] += g[b, n] * h[b, n]   ->   scan: t[b, n] += g[b, n] * h[b, n];  d_a[n] += t[b,
///     n]
Program privatise_sums(Program program);

}  // namespace opwright
