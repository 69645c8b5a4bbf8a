#pragma once

#include <span>
#include <string>

#include "cpu/llvm/processor.h"
#include "export/coverage.h"
#include "export/interface.h"

namespace opwright {

/// Compiles every class of the coverage, and puts it in a static library with the runtime.
///
/// The runtime's names end in its own hash. So libraries from one build of opwright share a
/// runtime and its threads, and those from different builds never meet each other's.
std::string build_archive(const Interface& interface, const Coverage& coverage,
                          std::span<const CallOperand> operands, Architecture architecture);

}  // namespace opwright
