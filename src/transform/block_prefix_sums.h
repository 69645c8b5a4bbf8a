#pragma once

#include "ir/program.h"

namespace opwright {

/// Cuts a long running sum of few rows into blocks, which become the rows of a short scan:
///
///     scan t < T: s += x[t];  y[t] = s   ->   total[k] += x[k * L + j]
///                                             scan k < T / L: start[k] = s;  s += total[k]
///                                             scan j < L: sums[j, k] = start[k];  start[k] += ...
///                                             y[t] = sums[t % L, t / L] + x[t]
///
/// The scan over blocks is cut once more. It is for back ends on which a step is costly however
/// little it does. A recurrence with a factor is left whole: the product of a block's factors could
/// overflow where no state does.
Program block_prefix_sums(Program program);

}  // namespace opwright
