#pragma once

#include "ir/expr.h"
#include "portable/target.h"

namespace opwright::portable {

/// An operation that the target lacks, in terms of those that it has: `erf`, `lgamma`, a polygamma
/// function, `Scale` and `Inside`. Null for any other.
Expr expansion_of(const Expr& e, const Target& target);

}  // namespace opwright::portable
