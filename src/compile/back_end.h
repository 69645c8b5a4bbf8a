#pragma once

#include <string>

#include "cpu/llvm/compile.h"
#include "cpu/llvm/processor.h"
#include "cpu/schedule/target.h"
#include "ir/program.h"

namespace opwright {

/// Schedules, lowers and compiles an optimised program, to an object file as `compile` gives.
std::string object_of(const Program& program, const Processor& processor, const Target& target,
                      KnownObjects* known = nullptr);

}  // namespace opwright
