#pragma once

#include <map>
#include <set>

#include "autodiff/activity.h"

namespace opwright {

/// Says which of the values that meet at an element of a stage is the one that stays there. With
/// these as guards, a stage that assigns, or takes a maximum or a minimum, is a sum.
struct Winners {
  /// Over the stage's axes.
  Expr init;
  /// Over its loops: one for each update, with that update's own guard included.
  Exprs updates;
};

/// Adds the integer stages that record the winners of every active stage, by its result.
///
///     y[p] max= x[2 * p + r]   ->   y_winner[p] min= r  if x[2 * p + r] == y[p]
///
/// In the body of a scan, `chained` has the tensors on its chains. An assignment to one of them
/// leaves `init` unanswered: it stays wherever no update lands.
std::map<TensorId, Winners> find_winners(Program& program, const Activity& activity,
                                         const std::set<TensorId>& chained);

/// Where a Max or Min reduction has its first best term; before its beginning if it has none.
Expr winner_of(const Expr& reduction);

/// The derivative of a product by its term at `position`, with no division by a zero term. Its own
/// derivative is right too.
Expr product_partial(const Expr& product, const Expr& position);

}  // namespace opwright
