#pragma once

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Raises an internal error unless the kernel is well formed: variables and accumulators are in
/// scope and bound once there, types and widths agree, what steers control is a scalar, and no
/// tensor is loaded but by address.
void verify(const Kernel& kernel);

}  // namespace opwright::loops
