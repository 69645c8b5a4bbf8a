#pragma once

#include <atomic>
#include <chrono>

namespace opwright {

/// Adds its own lifetime to the time that hosts have spent in ops, unless its thread has another.
class KernelClock {
 public:
  KernelClock() { ++depth_; }
  KernelClock(const KernelClock&) = delete;
  KernelClock& operator=(const KernelClock&) = delete;
  ~KernelClock() {
    if (--depth_ == 0) total_.fetch_add((Clock::now() - start_).count(), std::memory_order_relaxed);
  }

  /// The total so far. Calls that overlap each count in full.
  static double seconds() { return std::chrono::duration<double>(Clock::duration(total_)).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  static inline std::atomic<Clock::rep> total_ = 0;
  static inline thread_local int depth_ = 0;
  Clock::time_point start_ = Clock::now();
};

}  // namespace opwright
