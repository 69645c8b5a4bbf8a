#pragma once

#include <memory>

#include "llvm/jit.h"
#include "loops/statement.h"
#include "schedule/target.h"

namespace opwright {

/// The processor that `compile` makes code for. If the environment variable OPWRIGHT_MINUTE_GRAINS
/// is set, it has `kMinuteGrains`.
Target host_target();

/// The entry of the code is a `runtime::Kernel`.
std::unique_ptr<MachineCode> compile(const loops::Kernel& kernel);

}  // namespace opwright
