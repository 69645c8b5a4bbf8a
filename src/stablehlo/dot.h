#pragma once

#include <optional>

#include "stablehlo/nest.h"

namespace opwright::stablehlo {

/// The sum of an update's value over the loops that its index ignores, as a `dot_general`. Nothing,
/// unless its factors and conditions make two sides that each ignore a loop of the other.
std::optional<Field> as_dot(Nest& nest, const Update& update);

}  // namespace opwright::stablehlo
