#pragma once

#include "ir/specialisation.h"

namespace opwright {

/// Decides what a kernel may assume of its sizes, and builds that into the program.
///
/// Checks on sizes alone are made here, and throw. Sizes that they make equal become one symbol.
/// Window sizes, short last axes and group counts of one become constants. The rest stay run-time
/// values, assumed positive and below 2^31 if all of them are; one more kernel serves all others.
Program specialise(Program program, Specialisation& sizes);

}  // namespace opwright
