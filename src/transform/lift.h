#pragma once

#include "ir/program.h"

namespace opwright {

/// Gives a stage of its own to each reduction, and to each costly value that ignores a loop.
///
///     y[i, j] = x[i, j] / sum(x[i, k] for k)   ->   t[i] += x[i, k];  y[i, j] = x[i, j] / t[i]
///
/// A stage can be vectorised along any loop, be a matrix product, and be saved for the backward
/// pass. What lies within loops that are not rectangular stays where it is, as it has no shape.
///
/// A lifted value is computed even where a guard or an empty loop would have skipped it. It is read
/// only where it was, and its adjoint elsewhere is a dead zero, so a NaN there goes nowhere.
Program lift(Program program);

/// The same within ragged loops, for the stages that repeat a reduction there. What it lifts has
/// an element for each iteration, and so a size that comes from data, which only the CPU takes
/// well. Without it, a gradient would repeat each such reduction within all the others. Gives
/// nothing if no stage does so.
std::optional<Program> lift_ragged(const Program& program);

}  // namespace opwright
