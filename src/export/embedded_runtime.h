#pragma once

#include <string_view>

#include "cpu/llvm/processor.h"

namespace opwright {

/// The archive that `standalone/` builds. It is empty if this build had no compiler for that
/// architecture.
std::string_view embedded_runtime(Architecture architecture);

}  // namespace opwright
