#pragma once

#include "portable/nest.h"
#include "portable/rectangular.h"

/// Loops as Loop instructions, and their updates just as they are written. That is slow, but it
/// assumes nothing of the data. So it stands behind each faster form that does, in a Branch.
namespace opwright::portable {

/// Whether to leave a loop whose length varies, given the loops around it.
using EarlyExit = std::function<Expr(const Loops& outer)>;

/// Runs a detour's loops by their own bounds, from `start`. In `exits`, the stage's tensor holds
/// the result so far.
Value run_detour(const Emission& emission, const Detour& detour, const Value& start,
                 const EarlyExit& exits);

/// The sum of a rectangular stage's updates, term by term. No tensor in it is larger than the
/// stage's operands and its result.
Value sum_as_written(const Emission& emission, const Compute& stage, const Exprs& shape);

/// A reduction with any bounds, which uses no variable of a nest.
Value reduce_stepwise(const Emission& emission, const Expr& reduction);

}  // namespace opwright::portable
