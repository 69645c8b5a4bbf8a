#pragma once

#include "hooks/routine.h"

namespace opwright {

/// Turns the marked products and the overridden calls of a program into `Extern` stages that call
/// routines. What is left is an ordinary program, for `optimise` and any engine.
///
/// Runs after differentiation and batching, which cannot look into a routine.
Program link_hooks(Program program, const Compile& compile);

}  // namespace opwright
