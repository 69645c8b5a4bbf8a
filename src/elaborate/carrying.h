#pragma once

#include <functional>

#include "elaborate/context.h"
#include "elaborate/names.h"

namespace opwright::elaboration {

/// Runs one iteration of the open `loop`, and leaves in `variables` what they hold after them all.
///
/// Each variable that the body may change enters it as a stand-in for its value from the iteration
/// before. What the body makes of the stand-in shows whether it is an accumulator. Any other
/// variable that changes is Unusable afterwards.
void carry_through(Context& context, const Loop& loop, const Effects& effects, Variables& variables,
                   const std::function<void()>& iteration);

}  // namespace opwright::elaboration
