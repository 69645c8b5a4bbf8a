#pragma once

#include "ir/specialisation.h"

namespace opwright {

/// The greatest size of an ordinary call.
inline constexpr std::int64_t kOrdinaryLimit = (std::int64_t{1} << 31) - 1;
/// A shift by one loop may be solved for another, if it is at most this many times as long.
inline constexpr std::int64_t kLongestShift = 4;

/// Asks for what it pays to know of a call's sizes: that they are ordinary, the lengths of short
/// windows and whether long ones are the shorter, small numbers of channels, and which sizes are
/// equal. Hardly any of these follows the size of the batch or of an image. The answers become the
/// program's assumptions. Those that elaboration left are asked too, unless the answers imply them.
Program ask_about_sizes(Program program, Specialisation& sizes);

}  // namespace opwright
