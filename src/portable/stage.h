#pragma once

#include "portable/nest.h"
#include "portable/rectangular.h"

namespace opwright::portable {

/// Writes a stage's `init`, over all of its axes.
Value write_start(Emission& emission, const Compute& stage);

/// Counts the ranges that have begun, by a cumulative sum. There must be some.
Value write_segments(Emission& emission, TensorId result, const Segments& segments);

Value write_sort(Emission& emission, const Sort& sort);

/// Writes a stage of a rectangular program, and gives its result. Each update becomes the first of
/// these that fits: a convolution, a slice for each tap of its windows, a dot, or a reduction.
///
/// The first and the third say what they assume. The others assume nothing of the values: a select
/// puts the identity in a skipped term's place, an empty loop adds nothing, and a scatter that
/// gives some element over 256 float32 terms adds them in float64.
Value write_stage(Emission& emission, const Compute& stage);

}  // namespace opwright::portable
