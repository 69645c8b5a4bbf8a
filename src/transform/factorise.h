#pragma once

#include "ir/program.h"

namespace opwright {

/// Gives a costly operand of a matrix product a stage of its own.
///
///     y[p, k] += sample(x, p, c) * w[c, k]   ->   t[p, c] = sample(x, p, c)
///                                                 y[p, k] += t[p, c] * w[c, k]
///
/// Runs before differentiation, so that the adjoint scatters once per (p, c), not once per (p, c,
/// k).
///
/// It stores only parts of the expression as it is written, and moves no guard, so a skipped term
/// stays skipped and no product is formed that the source lacks.
Program factorise(Program program);

}  // namespace opwright
