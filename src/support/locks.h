#pragma once

#include <mutex>

namespace opwright {

/// Held while anything compiles. It also keeps `fork` from copying a compilation half done.
std::unique_lock<std::recursive_mutex> lock_compiler();

/// Held briefly, to read or add to a table that calls look in.
std::unique_lock<std::mutex> lock_tables();

}  // namespace opwright
