#pragma once

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Whether each iteration should end with a look at the flag that stops a call. The loops that
/// matter to speed never do: those of constant length, and innermost ones that walk through memory,
/// which are no longer than a tensor is.
bool looks_for_stop(const For& loop);
/// The same for the loop of a Reduce.
bool looks_for_stop(const Expr& reduction);

}  // namespace opwright::loops
