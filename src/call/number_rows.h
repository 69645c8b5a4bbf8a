#pragma once

#include <span>

#include "support/array.h"

namespace opwright {

/// Gives the distinct rows in some dense int64 arrays, in ascending order, and puts each row's
/// position among them in its place. A negative element is no row, and stays.
Array number_rows(std::span<const Array> arrays);

}  // namespace opwright
