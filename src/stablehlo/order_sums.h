#pragma once

#include "ir/program.h"

namespace opwright::stablehlo {

/// Takes each float sum of a rectangular program apart, until what is left is a product of two
/// operands or a plain reduction. A loop is summed over just the factors that use it:
///
///     y[i, l] += a[i, j] * b[j, k] * c[k, l]   ->   t[i, k] += a[i, j] * b[j, k]
///                                                   y[i, l] += t[i, k] * c[k, l]
///
/// A sum of products becomes a sum for each, and factors that ignore the loops leave:
///
///     y[p] += g[p, c] * a[p, c] * u[p] - g[p, c] * b[p, c] * v[p]   ->   s[p] * u[p] - t[p] * v[p]
///
/// No product is multiplied out, so a difference such as `x - mean` is taken as it was written.
Program order_sums(Program program);

}  // namespace opwright::stablehlo
