#pragma once

#include "cpu/schedule/costs.h"

namespace opwright {

constexpr int kCacheLine = 64;

/// What a schedule needs to know of the processor.
struct Target {
  int vector_bytes = 16;
  int registers = 16;
  /// Whether a masked load or store costs no more than a plain one.
  bool has_cheap_masks = false;
  costs::Grains grains;
  costs::Weights weights;
  /// Whether the kernel is to measure its steps, for a profile. It changes no decision.
  bool is_timed = false;
};

}  // namespace opwright
