#pragma once

#include "ir/program.h"

namespace opwright {

/// Throws an internal error if the program breaks an invariant that `program.h` states.
void verify(const Program& program);

}  // namespace opwright
