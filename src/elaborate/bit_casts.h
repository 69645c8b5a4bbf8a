#pragma once

#include "elaborate/builder.h"
#include "elaborate/number.h"

namespace opwright::elaboration {

/// `value.view(dtype)`: the number of that dtype with the same bits. It has no gradient.
Number reinterpreted(Builder& builder, const Number& value, DType dtype);

}  // namespace opwright::elaboration
