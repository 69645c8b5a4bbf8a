#pragma once

#include <functional>

#include "hooks/hooks.h"

namespace opwright {

/// An operand in which some zeros may stand for terms that the sum skips.
struct SkippingMatrix {
  /// The free axis, and then the inner one. One of them has adjacent elements.
  Array values;
  /// Whether every zero does.
  bool skips_zeros = false;
  /// If set, it computes a matrix of bools that is false where terms are skipped.
  std::function<Array()> mask;
};

/// Fills `c`, which is row-major, with `multiply(a, b.T)`.
///
/// A skipped term's zero times an infinity or a NaN would be a wrong NaN. So wherever along the
/// inner axis the two would meet, `multiply` gets zeros for the infinities and NaNs, and their
/// terms that count are added to its result. It is called once in any case, as it may count or add
/// noise.
void multiply_skipping(const Multiply& multiply, const SkippingMatrix& a, const SkippingMatrix& b,
                       const Array& c);

}  // namespace opwright
