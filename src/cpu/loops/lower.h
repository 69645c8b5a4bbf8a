#pragma once

#include "cpu/loops/statement.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// Applies a schedule. A temporary is allocated for the first step that needs it, and released
/// after the last.
Kernel lower(const Schedule& schedule);

}  // namespace opwright::loops
