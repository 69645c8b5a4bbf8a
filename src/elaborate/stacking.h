#pragma once

#include "elaborate/context.h"

namespace opwright::elaboration {

/// `np.array(value)`, for a number, an array, a range, or tuples and lists of them to any depth.
Field stacked(Context& context, const Value& value);

}  // namespace opwright::elaboration
