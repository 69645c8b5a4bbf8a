#pragma once

#include "portable/builder.h"

namespace opwright::portable {

/// Computes in int32 whatever is proved to fit it, by the ranges of sizes, dtypes and clamps. Some
/// devices only emulate 64 bits, and all are faster with half the bytes. No value changes.
///
/// Unless it `keeps_float64`, float32 takes the place of that.
Region narrow_types(const Region& body, Builder builder, bool keeps_float64);

}  // namespace opwright::portable
