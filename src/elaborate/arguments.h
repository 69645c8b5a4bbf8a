#pragma once

#include <variant>
#include <vector>

#include "elaborate/signature.h"
#include "support/array.h"

namespace opwright {

/// What a call passes for a parameter. A run-time scalar is an int or float `Attribute`, and an
/// absent tensor is the `Attribute` None.
using Argument = std::variant<Attribute, Array, std::vector<Array>>;

/// One for each of the signature's parameters, with defaults filled in.
using Arguments = std::vector<Argument>;

}  // namespace opwright
