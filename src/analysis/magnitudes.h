#pragma once

#include "analysis/facts.h"
#include "ir/specialisation.h"

namespace opwright {

/// A condition on symbols under which the program `has_modest_arithmetic`. It takes each integer
/// symbol to lie within `limit`, and is a constant if that alone rules out overflow.
///
///     y[i] = (i * seed) * (i * seed) % 5   ->   (n * |seed|) * (n * |seed|) <= 2^56
///
/// It covers what `Facts` goes on to trust: arithmetic on sizes, scalars and the variables of loops
/// over them, also where a temporary stands between the parts. Data counts as 1, as it is never
/// trusted.
Expr modest_arithmetic(const Program& program, const Specialisation& sizes, std::int64_t limit);

/// A condition on symbols under which an expression's outermost sums and products do not overflow.
struct NoOverflow {
  Expr condition;
  /// Whether a part's magnitude depends on data, which the condition counts as 1.
  bool ignores_data = false;
};

/// For every iteration of `loops`.
///
///     i * m + j  for i, j in grid(n, m)   ->   |n| * |m| + |m| <= 1.5 * 2^62
NoOverflow no_overflow(const Program& program, const Specialisation& sizes, const Expr& e,
                       const Loops& loops);

/// Whether such a condition holds for all values in the ranges that `facts` gives its integers.
bool follows_from_ranges(const Expr& no_overflow, const Facts& facts);

}  // namespace opwright
