#pragma once

#include "hooks/routine.h"

namespace opwright {

/// Gives each `MatrixCall` a routine that runs it through the matmul hook a block at a time, each
/// with the whole inner dimension.
///
///     a[p, r] = x[p + r]
///     t = extern matmul(a, b)       ->   y = extern matmul(x, w)
///     y[p + k] += t[p, k]
///
/// The operands' stages move into the routine, which passes a block in place if it lies in memory
/// as a matrix, and else computes it. So do the stages that scatter or sum the product, if nothing
/// else reads it. None of these tensors then exists whole.
///
/// The hook's function can tell one blocking from another. So this is no decision of a schedule: it
/// is the same on every processor and in every engine.
Program link_products(Program program, const Compile& compile);

}  // namespace opwright
