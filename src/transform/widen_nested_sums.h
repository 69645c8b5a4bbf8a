#pragma once

#include "ir/program.h"

namespace opwright {

/// Keeps in float64 a float32 sum whose chain runs through nested scans, if many steps of one of
/// them may add to the same element. `privatise_sums` cannot give it a part for each run of an
/// inner scan, as that would be cleared whole in each step of the outer one.
Program widen_nested_sums(Program program);

}  // namespace opwright
