#pragma once

#include <string_view>

namespace opwright {

/// Whether the environment variable OPWRIGHT_DUMP names a folder.
bool is_dumping();

/// Writes `text` to that folder as <process>-<number>-<name>. Files are numbered as they come, so a
/// listing follows the compilation.
void dump(std::string_view name, std::string_view text);

}  // namespace opwright
