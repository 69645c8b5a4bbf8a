#pragma once

#include <string_view>

namespace opwright {

/// The linker's hash of the library or program that holds this compiler, LLVM included. It is
/// empty if the linker left none.
std::string_view build_id();

}  // namespace opwright
