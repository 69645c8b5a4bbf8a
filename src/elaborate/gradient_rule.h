#pragma once

#include <functional>
#include <string>

#include "elaborate/context.h"

namespace opwright::elaboration {

/// Calls an op that has a gradient of its own, and records the GradientRule.
///
/// `forward` takes the positional arguments. `backward` takes them too, and then a cotangent for
/// each float result. It gives a gradient, or None for zero, for each float tensor among them.
Value with_gradient_rule(Context& context, const std::string& op, const Values& arguments,
                         const std::function<Value(Values)>& forward,
                         const std::function<Value(Values)>& backward);

}  // namespace opwright::elaboration
