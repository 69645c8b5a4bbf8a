#pragma once

#include "ir/program.h"

namespace opwright {

/// Sums over one of a stage's loops first, where the factors that use it ignore some other loop, or
/// the loop is short and the other factors are costly.
///
///     y[i, l] += a[i, j] * b[j, k] * c[k, l]
///       ->   y[i, l] += sum(a[i, j] * b[j, k] for j) * c[k, l]
///
/// `lift` then gives a long inner sum a stage of its own.
Program nest_sums(Program program);

}  // namespace opwright
