#pragma once

#include "ir/program.h"
#include "ir/specialisation.h"

namespace opwright {

/// Marks the reductions over all pairs that are much larger than the call's inputs and results, as
/// the scores of attention are. A backward pass rematerialises those, and so can take them a chunk
/// at a time. What a scan or a hook reads must exist whole in any case, and is not marked.
Program mark_oversized(Program program, Specialisation& sizes);

}  // namespace opwright
