#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// Sizes that would have to shrink together if a program ran on a part of its inputs.
struct SizeGroup {
  /// Symbols, in the program's order.
  Exprs sizes;
  /// The greatest number that divides them all, and the axes and loops that they are tied to.
  std::int64_t divisor = 0;
};

/// For each size of an input, those that are tied to it in a call with these `values` of the
/// symbols: by a check or one of `conditions` that finds two to be equal, or by a loop that spans
/// both axes.
///
///     for n in range(x.0): y[n] += x[n] * w[2 * n + r]   ->   {x.0, w.0}
///
/// It is a guess, for `prove_placements` to test. Each group is listed once.
std::vector<SizeGroup> tied_sizes(const Program& program, const Exprs& conditions,
                                  std::span<const Scalar> values);

}  // namespace opwright
