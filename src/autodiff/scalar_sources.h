#pragma once

#include "ir/program.h"

namespace opwright {

/// Gives a tensor of rank 0 that holds the float symbol `scalar`, and makes the program's values
/// read that in its place. A gradient by the tensor is then one by the scalar.
///
///     y[i] = x[int(i / ratio)] * ratio   ->   r = ratio
///                                             y[i] = x[int(i / ratio)] * r
///
/// Indices and conditions keep the symbol, as no gradient passes through them.
TensorId hold_in_tensor(Program& program, const Expr& scalar);

/// Throws if the scalar has an effect within a call that has a gradient rule, which says nothing of
/// scalars.
void require_gradient(const Program& program, const Expr& scalar);

}  // namespace opwright
