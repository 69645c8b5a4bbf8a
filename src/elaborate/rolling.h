#pragma once

#include "elaborate/context.h"

namespace opwright::elaboration {

/// Whether a short list is spelled out is the compiler's choice, and may not decide what counts as
/// a matrix product. So where a hook replaces products, this gives the terms of a `sum` their loop
/// back:
///
///     a * b + c * d   ->   sum((a, c)[k] * (b, d)[k] for k in range(2))
///
/// Gives nothing unless they are several multiplications of tensors' elements.
Expr rolled_sum(const Context& context, const Exprs& guards, const Exprs& terms);

}  // namespace opwright::elaboration
