#pragma once

#include <string>

namespace opwright::gpu {

/// The start of a module: its imports, and those of our Triton functions that `kernels` call. They
/// give the language's meaning to what Triton defines as C does, or leaves undefined.
std::string prelude_for(const std::string& kernels);

}  // namespace opwright::gpu
