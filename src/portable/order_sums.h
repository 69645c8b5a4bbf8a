#pragma once

#include "analysis/is_derivative.h"

namespace opwright::portable {

struct OrderedSum {
  /// The last one gives the result.
  std::vector<Compute> stages;
  /// Whether more was done than to apply to a derivative's sum the factors that its terms share.
  bool is_regrouped = false;
  /// Whether that much was done for each addend of a derivative's terms, which the language allows.
  bool is_split = false;
};

/// Takes a float sum of a rectangular program apart, until what is left is a product of two
/// operands or a plain reduction. A loop is summed over just the factors that use it:
///
///     y[i, l] += a[i, j] * b[j, k] * c[k, l]   ->   t[i, k] += a[i, j] * b[j, k]
///                                                   y[i, l] += t[i, k] * c[k, l]
///
/// A sum of products becomes a sum for each, and factors that ignore the loops leave. In the
/// source's own sums that is done only to reach a matrix product, as `sum(x)` may overflow where
/// `sum(x / n)` does not:
///
///     y[p] += g[p, c] * a[p, c] * u[p] - g[p, c] * b[p, c] * v[p]   ->   s[p] * u[p] - t[p] * v[p]
///
/// No product is multiplied out, so a difference such as `x - mean` is taken as it was written.
/// No loop may be empty, and where guards skip every term of an inner sum, the other factors are
/// not applied to it. The rest assumes finite factors, and partial sums and products that neither
/// overflow nor underflow; `is_regrouped` tells the caller to test that. Rounding changes as it
/// does with the order of terms. The temporaries are declared in `program`.
OrderedSum order_sums(Program& program, const Compute& stage, const IsDerivative& is_derivative);

}  // namespace opwright::portable
