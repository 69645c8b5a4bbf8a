#pragma once

#include <string_view>

namespace opwright {

/// Adds the functions of an object file, loaded with `entry` at `address`, to /tmp/perf-<pid>.map.
void add_to_perf_map(std::string_view object, std::string_view entry, const void* address);

}  // namespace opwright
