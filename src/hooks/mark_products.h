#pragma once

#include "ir/program.h"

namespace opwright {

/// Gives each matrix product of the source a stage and two operands of its own, and lists it among
/// the program's sites, which must be set.
///
///     if p + r < n:                          mask[p, r] = p + r < n
///         y[p, k] += x[p + r] * w[r, k]  ->  left[p, r] = x[p + r] if p + r < n else 0
///                                            right[r, k] = w[r, k]
///                                            if marker and mask[p, r]:
///                                                t[p, k] += left[p, r] * right[r, k]
///                                            y[p, k] += t[p, k]
///
/// Within a scan, the marker stands outside, so that copies of the body still read it. So does a
/// product that is the same in each step.
///
/// Runs straight after elaboration, before any pass knows a size or weighs a cost. The program's
/// meaning stays the same, so its derivatives are those of the ideal product.
Program mark_products(Program program);

}  // namespace opwright
