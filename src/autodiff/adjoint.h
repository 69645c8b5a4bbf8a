#pragma once

#include <vector>

#include "autodiff/activity.h"

namespace opwright {

/// The derivative of the objective by some value: `value` where `guard` holds, and else zero.
struct Adjoint {
  Expr value;
  Expr guard = boolean(true);
  /// Whether `value` may be a zero that stands for a branch not taken. It must then stay zero when
  /// it meets an infinite or NaN partial derivative.
  bool may_be_dead = false;
};

/// Updates that add to the adjoint of `tensor`.
struct Contribution {
  TensorId tensor;
  Loops loops;
  std::vector<Update> updates;
  Span span;
  /// Whether it gives every element a term that is not dead.
  bool reaches_all = false;
};

/// Carries the adjoints of expressions that stand within `loops` back to the active loads in them.
std::vector<Contribution> propagate(const Program& program, Activity& activity, const Loops& loops,
                                    const std::vector<std::pair<Expr, Adjoint>>& seeds,
                                    const Span& span);

}  // namespace opwright
