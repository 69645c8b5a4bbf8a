#include "cpu/llvm/targets.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>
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

/// OPWRIGHT_WEIGHTS lists others, in their order, for the tool that fits them.
const char* given_weights() {
  const char* text = std::getenv("OPWRIGHT_WEIGHTS");
  return text == nullptr ? "" : text;
}

costs::Weights weights() {
  auto values =
      std::bit_cast<std::array<double, sizeof(costs::Weights) / sizeof(double)>>(costs::Weights{});
  const char* text = given_weights();
  for (double& value : values) {
    char* end = nullptr;
    const double given = std::strtod(text, &end);
    if (given > 0 && std::isfinite(given)) value = given;
    text = end;
  }
  return std::bit_cast<costs::Weights>(values);
}

}  // namespace

// Whatever else this comes to depend on must be in `identify` too, for the disk cache.
Target target_of(const Processor& processor) {
  Target target{.grains = has_minute_grains() ? costs::kMinuteGrains : costs::Grains{}};
  if (processor.architecture == Architecture::AArch64) target.registers = 32;
  if (processor.unit == VectorUnit::Avx2) target.vector_bytes = 32;
  if (processor.unit == VectorUnit::Avx512) target = {64, 32, true, target.grains};
  target.weights = weights();
  target.has_cheap_masks |= assumes_cheap_masks();
  return target;
}

std::string identify(const Processor& processor) {
  return fmt::format("{} {} {} {} {} {} {}", processor.triple, processor.model, processor.features,
                     static_cast<int>(processor.unit), has_minute_grains(), assumes_cheap_masks(),
                     given_weights());
}

}  // namespace opwright
