#pragma once

#include <string_view>

#include "cpu/loops/statement.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace opwright {

/// Adds a `runtime::Kernel` of that name to the module, and a local function for each of its tasks.
void emit_kernel(const loops::Kernel& kernel, llvm::Module& module, std::string_view name);

}  // namespace opwright
