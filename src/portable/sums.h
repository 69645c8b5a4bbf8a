#pragma once

#include "analysis/is_derivative.h"
#include "portable/nest.h"

namespace opwright::portable {

/// Whether a stage of a rectangular program adds any floats up.
bool is_float_sum(const Program& program, const Compute& stage);

/// Writes such a stage, and gives its result. It declares its temporaries in `program`, which is
/// the emission's.
///
/// A product takes zeros for the terms that the loops skip, and regroups factors. That is only
/// right for moderate numbers: a skipped infinity gives NaN, and a partial product may overflow or
/// underflow. So if the sum is not finite, or a factor that was moved is huge, the sum is computed
/// again as it is written.
Value write_sum(Emission& emission, Program& program, const Compute& stage,
                const IsDerivative& is_derivative);

}  // namespace opwright::portable
