#pragma once

#include "ir/program.h"

namespace opwright {

/// Lets a stage write straight to the one copy that is made of it, transposed or with a term added.
///
///     t[i, k] += ...; y[k, i] = t[i, k] + b[k]   ->   y[k, i] = b[k]; y[k, i] += ...
Program absorb_copies(Program program);

}  // namespace opwright
