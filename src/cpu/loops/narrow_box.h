#pragma once

#include "cpu/loops/lower_nest.h"

namespace opwright::loops {

/// The part of `loop`'s range in which all of `terms` can hold, for some values of the other loops
/// of `box`. It starts and ends a multiple of `granule` into the range, or at its end. It may be
/// larger than it need be: terms that are not affine are ignored.
Loop narrowed(Block& block, const Facts& facts, Loop loop, const Box& box, const Exprs& terms,
              std::int64_t granule);

}  // namespace opwright::loops
