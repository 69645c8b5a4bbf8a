#pragma once

#include "ir/program.h"

namespace opwright::portable {

/// For a host with no float64: what a stage decides in float64 from constant loops alone becomes a
/// table, which is computed now. In float32 it could fall on the other side of a whole number.
///
///     y[i] = x[int(i * 0.7)]   ->   y[i] = x[table[i]]
Program tabulate_float64(Program program);

}  // namespace opwright::portable
