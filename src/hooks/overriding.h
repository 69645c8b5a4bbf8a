#pragma once

#include "hooks/cut_sites.h"
#include "hooks/piece.h"

namespace opwright {

/// Offers a call to the thread's overrides of its op, innermost first, and puts the results in the
/// workspace. Within loops, it does so for each iteration. False if all of them decline one.
bool run_override(const Program& program, const CutCall& call, Workspace& workspace);

}  // namespace opwright
