#pragma once

#include <optional>

#include "ir/program.h"

namespace opwright {

/// Sorts ragged rows end to end, where the elaborator has padded each to the longest: all the keys
/// at once, and then stably by their rows. Time and memory then follow the number of keys. Gives
/// nothing if there is no such sort.
std::optional<Program> sort_segments(const Program& program);

}  // namespace opwright
