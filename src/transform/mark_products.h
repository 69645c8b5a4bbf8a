#pragma once

#include "ir/program.h"

namespace opwright {

/// Gives each matrix product of the source a stage and two operands of its own, and lists it among
/// the program's sites, which must be set.
///
///     y[p, k] += x[p + r, c] * w[r, c, k]   ->   left[p, r, c] = x[p + r, c]
///                                                right[r, c, k] = w[r, c, k]
///                                                if marker: t[p, k] += left[p, r, c] * right[r, c,
///                                                k] y[p, k] += t[p, k]
///
/// Runs straight after elaboration, before any pass knows a size or weighs a cost. The program's
/// meaning stays the same, so its derivatives are those of the ideal product.
Program mark_products(Program program);

}  // namespace opwright
