#pragma once

#include "analysis/term.h"
#include "portable/nest.h"

namespace opwright::portable {

/// A product's sum times the parts of its term that ignore the summed loops. `mask` is true where
/// the product takes a term. A sum of none stays zero, whatever the factors are.
Field times_invariants(Nest& nest, const Field& sum, const Term& invariants, const Expr& mask);

}  // namespace opwright::portable
