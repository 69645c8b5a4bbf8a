#pragma once

#include <span>

#include "ir/program.h"

namespace opwright {

/// Maps a program over a new first axis, of `size`, on some inputs and on every result.
///
///     y[k] += x[c] * w[c, k]   ->   y[b, k] += x[b, c] * w[c, k]
///
/// Stages that no such input reaches are left as they are. The new axis of an input is outermost in
/// its layout.
Program batch(Program program, std::span<const TensorId> inputs, const Expr& size);

}  // namespace opwright
