#pragma once

#include "ir/expr.h"

namespace opwright {

/// An operation that a back end lacks, in terms of plainer ones: `erf`, `lgamma`, a polygamma
/// function, `Scale` and `Inside`. Null for any other.
Expr expansion_of(const Expr& e);

}  // namespace opwright
