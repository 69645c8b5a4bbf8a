#pragma once

#include "ir/specialisation.h"

namespace opwright {

/// Gives a window that is cut short at the edges its full length, and a guard.
///
///     for u in range(max(0, t - 2), min(T, t + 3)): x[u]
///         ->   for r in range(5): if inside(t - 2 + r, T): x[t - 2 + r]
///
/// What is computed within such a loop then has a shape, and can be a stage. The order of the
/// iterations stays the same.
Program straighten_windows(Program program, Specialisation& sizes);

}  // namespace opwright
