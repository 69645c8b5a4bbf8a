#pragma once

#include <span>
#include <string>

#include "cpu/schedule/schedule.h"

namespace opwright {

/// A schedule as text for people. The scratch memory is that of a call with these `symbols`.
std::string describe(Schedule schedule, std::span<const Scalar> symbols);

}  // namespace opwright
