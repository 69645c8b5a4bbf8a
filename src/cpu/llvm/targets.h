#pragma once

#include <string>

#include "cpu/llvm/processor.h"
#include "cpu/schedule/target.h"

namespace opwright {

/// What to schedule for. If the environment variable OPWRIGHT_MINUTE_GRAINS is set, it has
/// `kMinuteGrains`.
Target target_of(const Processor& processor);

inline Target host_target() {
  return target_of(host_processor());
}

/// Text that differs between any two processors, or settings, that could get different code.
std::string identify(const Processor& processor);

}  // namespace opwright
