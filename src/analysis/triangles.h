#pragma once

#include "ir/program.h"

/// A *triangular* condition compares the variables of several loops, and reads no memory: `j <= i`.
namespace opwright {

/// The terms of `condition` that are triangular in `loops`.
Exprs triangular_terms(const Expr& condition, const Loops& loops);

/// Values that are not negative where `term` holds, if it compares integers.
Exprs gaps_of(const Expr& term);

}  // namespace opwright
