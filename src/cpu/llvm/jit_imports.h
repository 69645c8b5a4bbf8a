#pragma once

#include <vector>

#include "runtime/abi.h"

namespace opwright {

/// All that generated code may link against: the runtime, and the library functions that LLVM calls
/// where the CPU has no instruction.
std::vector<runtime::Export> kernel_imports();

}  // namespace opwright
