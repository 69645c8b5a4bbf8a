#pragma once

#include "ir/program.h"

namespace opwright {

/// Takes out of a sum the factors that all its terms share.
///
///     y[c] += k[c] * (x[i, c] - m[c]) / n   ->   t[c] += x[i, c] - m[c]
///                                                y[c] = k[c] * t[c] / n
///
/// The terms get cheaper, and the sum no longer waits for `k`. So the sums of a normalisation's
/// backward pass, each of which scales the next, can share one pass over memory.
Program hoist_factors(Program program);

}  // namespace opwright
