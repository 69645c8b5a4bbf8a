#pragma once

#include <optional>

#include "ir/program.h"

/// Speculation as stages. A fast form of a sum is right wherever it is finite, and a *fallback*
/// stage computes the other elements again, by the loops as they are written:
///
///     redo max= not isfinite(fast[i])
///     y[i] = init + (fast[i] if isfinite(fast[i]) else 0)
///     for i in range(n if redo else 0), k in range(m if redo else 0):
///         if not isfinite(fast[i]): y[i] += term(i, k)
///
/// Every loop is empty on ordinary data, so that they cost nothing in any order. The derivative of
/// `y` is that of `init + fast` everywhere, so no adjoint repeats those loops.
namespace opwright {

/// `written`, which adds floats over static loops, as a fallback for `fast`. That is a tensor with
/// the sum of its updates, in its dtype or a wider one. Appends the stage of the flag.
Compute as_fallback(Program& program, Compute written, TensorId fast);

struct Fallback {
  /// Whether the loops run. It may use the variables of those that a batch has put around them.
  Expr condition;
  /// The loops, where it holds.
  Loops loops;
};

/// Tells a fallback, so that passes spend nothing on it that ordinary data would pay for.
std::optional<Fallback> match_fallback(const Compute& stage);

}  // namespace opwright
