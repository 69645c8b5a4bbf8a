#pragma once

#include <optional>

#include "elaborate/value.h"

namespace opwright::elaboration {

/// A way out of a loop's body: when it is taken, and the variables at that moment.
struct Jump {
  Expr taken = boolean(false);
  std::optional<Variables> variables;
};

/// How a statement ends. With run-time conditions it may end in several ways.
struct Exit {
  /// The next statement runs.
  Expr goes_on = boolean(true);
  Jump continues;
  Jump breaks;
  /// Where it does none of those.
  std::optional<Value> returned;

  bool may_leave_loop() const { return returned || breaks.variables; }
};

}  // namespace opwright::elaboration
