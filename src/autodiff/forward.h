#pragma once

#include <span>

#include "ir/program.h"

namespace opwright {

/// Forward mode. `tangents` has an input for each of `sources`. The program that comes back has its
/// results, and then their tangents; those of integer and bool results are zero.
Program differentiate_forward(Program program, std::span<const TensorId> sources,
                              std::span<const TensorId> tangents);

}  // namespace opwright
