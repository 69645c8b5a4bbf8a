#pragma once

#include "cpu/loops/statement.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// Turns a schedule into loops, and runs the loop-level passes, verifying and dumping after each. A
/// temporary is allocated for the first step that needs it, and released after the last.
Kernel lower(const Program& program, const Schedule& schedule);

}  // namespace opwright::loops
