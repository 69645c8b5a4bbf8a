#pragma once

#include "stablehlo/nest.h"

namespace opwright::stablehlo {

/// Writes a stage of a rectangular program, and gives its result. Each update becomes the first of
/// these that fits: a convolution, a slice for each tap of its windows, a dot, or a reduction.
Value write_stage(Emission& emission, const Stage& stage);

}  // namespace opwright::stablehlo
