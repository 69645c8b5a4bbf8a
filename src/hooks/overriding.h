#pragma once

#include "hooks/routine.h"

namespace opwright {

/// Gives each call of an overridden op a routine that offers it to the overrides, innermost first,
/// and once for each iteration of the loops around it.
///
///     a[i] = x[2 * i]
///     t[i] = exp(x[2 * i])          ->   y = extern f(x)
///     y = extern f(a) or t
///
/// The stages that only its fallbacks need move into the routine, which compiles and runs them if
/// all overrides decline. So do the operands that are views, which it passes in place.
Program link_overrides(Program program, const Compile& compile);

}  // namespace opwright
