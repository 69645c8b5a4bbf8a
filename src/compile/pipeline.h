#pragma once

#include "ir/specialisation.h"

namespace opwright {

/// The passes that run once for a call's sizes, before any differentiation.
Program prepare(Program program, Specialisation& sizes);

/// The passes that run on each program to be compiled, after any differentiation.
Program optimise(Program program);

}  // namespace opwright
