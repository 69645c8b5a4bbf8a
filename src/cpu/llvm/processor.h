#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "runtime/cpu.h"

namespace opwright {

enum class Architecture : std::uint8_t { X86_64, AArch64 };

/// What machine code is made for. The strings are in LLVM's terms.
struct Processor {
  Architecture architecture = Architecture::X86_64;
  runtime::VectorUnit unit = runtime::VectorUnit::Baseline;
  std::string triple;
  std::string model;
  std::string features;
};

/// This CPU, as far as `runtime::vector_unit()` allows.
const Processor& host_processor();

/// What all Linux machines with that vector unit have in common. Only a program that calls this is
/// linked with LLVM's back end for the other architecture.
Processor portable_processor(Architecture architecture, runtime::VectorUnit unit);

/// Held to search LLVM's list of back ends, or to add to it. The host's is in it.
std::unique_lock<std::mutex> lock_back_ends();

/// Without a gather instruction, a masked gather becomes a branch for each lane.
constexpr const char* kAlwaysGather = "+fast-gather,-prefer-no-gather";

}  // namespace opwright
