#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "elaborate/type.h"
#include "ir/expr.h"
#include "support/source.h"

namespace opwright::elaboration {

/// A loop of the text, and which axis of it if it is over a grid.
using LoopSite = std::pair<const Span*, std::size_t>;
/// Where an array is made, and the user's call that led there.
using ArraySite = std::pair<const Span*, const Span*>;

/// Why a loop's iterations must run in order.
struct Order {
  std::string reason;
  Span cause;
  /// Whether a `break` or a `return` may end it.
  bool may_leave = false;
};

/// What a variable is in the later iterations of a loop, where that is more than it was before.
struct Widening {
  Type type;
  Exprs shape;
};

/// What the items of a list are, if it grows at run time.
struct ListForm {
  DType dtype;
  Exprs shape;
};

/// Loops stay parallel loops and conditions on sizes stay open, until something turns out to need
/// more: a tuple indexed by a loop's variable, say. That goes into the plan, and elaboration starts
/// again.
struct Plan {
  std::set<LoopSite> unrolled;
  ExprSet decided;
  std::map<LoopSite, Order> sequential;
  /// The arrays from outside that each sequential loop stores to.
  std::set<std::pair<LoopSite, ArraySite>> stored;
  /// The arrays that stood in the way of a parallel loop, and may be only its scratch space.
  std::set<ArraySite> scratch;
  /// By `version`, the number of the scan in its attempt, and the variable's name.
  std::map<std::tuple<std::size_t, std::size_t, std::string>, Widening> widened;
  std::map<ArraySite, ListForm> growing;
  /// The terms of `y[i] += term` that store to `y` themselves, so that `y[i]` is loaded first.
  std::set<const Span*> storing_terms;
  /// What the attempts so far have spent.
  std::size_t steps = 0;

  /// Attempts of one version meet the same scans, in the same order.
  std::size_t version() const {
    return unrolled.size() + decided.size() + sequential.size() + scratch.size() + growing.size() +
           storing_terms.size();
  }
};

/// Thrown when the plan has grown.
struct Replan {};

}  // namespace opwright::elaboration
