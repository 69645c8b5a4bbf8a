#pragma once

#include "cpu/schedule/schedule.h"

namespace opwright {

/// Decides how each stage runs. It sees no run-time size, so one schedule serves them all.
Schedule choose_schedule(const Program& program, const Target& target);

}  // namespace opwright
