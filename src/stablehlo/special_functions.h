#pragma once

#include "ir/expr.h"

namespace opwright::stablehlo {

/// An operation that StableHLO lacks, in terms of those that it has: `erf`, `lgamma`, a polygamma
/// function, `Scale` and `Inside`. Null for any other.
Expr expansion_of(const Expr& e);

}  // namespace opwright::stablehlo
