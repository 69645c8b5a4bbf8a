#pragma once

#include "ir/program.h"

namespace opwright {

/// Where data picks a few elements of an oversized sum, their derivative is that of the same sum,
/// made for those alone. The values stay the picked ones, bit for bit.
///
///     y[i, k] = d[i, order[i, k]]   ->   y[i, k] = straight_through(that, sum(f(i, order[i, k], c)
///     for c))
///
/// The gradient would otherwise be scattered into a table of all pairs, and summed over all of it.
Program recompute_picked(Program program);

}  // namespace opwright
