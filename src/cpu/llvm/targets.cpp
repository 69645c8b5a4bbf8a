#include "cpu/llvm/targets.h"

#include <fmt/core.h>

#include <cstdlib>

namespace opwright {
namespace {

using runtime::VectorUnit;

bool has_minute_grains() {
  static const bool is_set = std::getenv("OPWRIGHT_MINUTE_GRAINS") != nullptr;
  return is_set;
}

/// For tests, so that a processor without AVX-512 runs the schedules of one that has it.
bool assumes_cheap_masks() {
  static const bool is_set = std::getenv("OPWRIGHT_CHEAP_MASKS") != nullptr;
  return is_set;
}

}  // namespace

// Whatever else this comes to depend on must be in `identify` too, for the disk cache.
Target target_of(const Processor& processor) {
  Target target{.grains = has_minute_grains() ? costs::kMinuteGrains : costs::Grains{}};
  if (processor.architecture == Architecture::AArch64) target.registers = 32;
  if (processor.unit == VectorUnit::Avx2) target.vector_bytes = 32;
  if (processor.unit == VectorUnit::Avx512) target = {64, 32, true, target.grains};
  target.has_cheap_masks |= assumes_cheap_masks();
  return target;
}

std::string identify(const Processor& processor) {
  return fmt::format("{} {} {} {} {} {}", processor.triple, processor.model, processor.features,
                     static_cast<int>(processor.unit), has_minute_grains(), assumes_cheap_masks());
}

}  // namespace opwright
