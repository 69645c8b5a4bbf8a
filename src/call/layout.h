#pragma once

#include <optional>
#include <vector>

#include "support/array.h"

namespace opwright {

/// The axes that are not broadcast, in their order.
std::vector<int> stored_axes(const Array& array);

/// As `Tensor::layout`, if the array is dense in some order of those. It reads no element.
std::optional<std::vector<int>> dense_layout(const Array& array);

}  // namespace opwright
