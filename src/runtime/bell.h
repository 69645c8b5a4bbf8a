#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "runtime/blocks.h"

namespace opwright::runtime {

/// Wakes one thread. A ring is kept until it is heard.
class Bell {
 public:
  void ring() {
    if (state_.exchange(State::Rung) != State::Asleep) return;
    // The sleeper holds the lock until it waits, so the notice cannot come too soon.
    {
      const std::scoped_lock lock(mutex_);
    }
    wakeup_.notify_one();
  }

  void wait(bool spin) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (spin && state_ != State::Rung && std::chrono::steady_clock::now() < deadline) relax();
    if (state_ != State::Rung) {
      std::unique_lock lock(mutex_);
      State quiet = State::Quiet;
      state_.compare_exchange_strong(quiet, State::Asleep);
      wakeup_.wait(lock, [&] { return state_ == State::Rung; });
    }
    state_ = State::Quiet;
  }

 private:
  /// Long enough to bridge the gap between two loops of a kernel, and short enough not to take a
  /// core from the host's own threads.
  static constexpr std::chrono::microseconds kSpinTime{60};

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  enum class State : std::uint8_t { Quiet, Rung, Asleep };

  alignas(kAlignment) std::atomic<State> state_ = State::Quiet;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

}  // namespace opwright::runtime
