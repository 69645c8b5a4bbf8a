#pragma once

#include <span>
#include <string>

#include "cpu/schedule/schedule.h"

namespace opwright {

/// " (file:line)", or nothing.
std::string place_of(const Span& span);

/// A schedule's steps as text for people.
std::string describe(const Program& program, const Schedule& schedule);
/// A line on the scratch memory of a call with these `symbols`.
std::string describe_scratch(const Program& program, const Schedule& schedule,
                             std::span<const Scalar> symbols);

}  // namespace opwright
