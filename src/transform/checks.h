#pragma once

#include "ir/specialisation.h"

namespace opwright {

/// Takes checks out of their loops. One that the facts rule out is dropped. An index that rises or
/// falls with its loops is tested at its extremes, once, and the outcome becomes an assumption:
///
///     for p, r: check 2 * p + r < H   ->   assume 2 * (P - 1) + (R - 1) < H
///
/// What is left depends on data, or is known to fail.
///
/// An index that may wrap has no direction, so it stays in its loop. A check in a loop that may be
/// empty fails only if the loop runs.
Program discharge_checks(Program program, Specialisation& sizes);

/// Puts a stage before each check in a loop that finds whether it can fail at all. That stage is
/// vectorised and threaded like any other, and the search for the first failure seldom runs.
Program screen_checks(Program program);

/// What fills a result where a failed check cannot raise at once, as JAX's gathers fill theirs:
/// NaN, the least signed value, the greatest unsigned one, or True.
Expr filler_of(DType dtype);

/// Whether a term of a failure is that of an index out of range.
inline bool is_index_test(const Expr& term) {
  return term->op == Op::Not && term[0]->op == Op::Inside;
}

}  // namespace opwright
