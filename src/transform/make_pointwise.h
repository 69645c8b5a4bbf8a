#pragma once

#include "ir/program.h"

namespace opwright {

/// Makes a stage pointwise if it visits each element of its result just once.
///
///     y = 0; for j, i: y[i, j] = e(i, j)   ->   y[i0, i1] = e(i0, i1)
Program make_pointwise(Program program);

}  // namespace opwright
