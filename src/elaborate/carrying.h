#pragma once

#include <functional>

#include "elaborate/context.h"
#include "elaborate/names.h"

namespace opwright::elaboration {

/// What a loop's body may change, other than by stores to arrays.
struct Changed {
  std::vector<std::string> names;
  /// Those whose items it replaces.
  std::vector<std::pair<std::string, Sequence*>> lists;
};

/// What a name holds after a loop that may not have set it, if it was Unusable `before`. An earlier
/// loop that would give it a value by being sequential remains the obstacle.
Value local_to_loop(const Value& before, const Expr& obstacle);

/// It adds the names that have no value yet to `variables`.
Changed changed_by(const Effects& effects, Variables& variables);

/// Runs one iteration of the open parallel `loop`, and leaves in `variables` what they hold after
/// them all.
///
/// Each variable that the body may change enters it as a stand-in for its value from the iteration
/// before. What the body makes of the stand-in shows whether it is an accumulator. Any other
/// variable that changes is Unusable afterwards, and a use of it makes the loop sequential.
void carry_through(Context& context, const Loop& loop, const Effects& effects, Variables& variables,
                   const std::function<void()>& iteration);

}  // namespace opwright::elaboration
