#pragma once

#include "ir/program.h"

namespace opwright {

/// Lets a stage write straight to the one copy that is made of it, transposed or with a term added.
///
///     t[i, k] += ...; y[k, i] = t[i, k] + b[k]   ->   y[k, i] = b[k]; y[k, i] += ...
///
/// A float term is absorbed only by a sum that starts from zero and updates each element once: a
/// gather, or a scatter that never collides. Any other would add its terms to it one by one, and
/// lose those that are small.
Program absorb_copies(Program program);

}  // namespace opwright
