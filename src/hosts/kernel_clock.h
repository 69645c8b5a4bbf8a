#pragma once

#include <chrono>

namespace opwright {

/// Adds its own lifetime to the time that hosts have spent in ops, unless its thread has another.
class KernelClock {
 public:
  KernelClock();
  KernelClock(const KernelClock&) = delete;
  KernelClock& operator=(const KernelClock&) = delete;
  ~KernelClock();

  /// The total so far. Calls that overlap each count in full.
  static double seconds();

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace opwright
