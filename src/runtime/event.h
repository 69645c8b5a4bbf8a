#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "runtime/blocks.h"

namespace opwright::runtime {

/// An auto-reset event for one waiting thread: a signal is kept until a wait consumes it.
class Event {
 public:
  void signal() {
    if (state_.exchange(State::Signalled) != State::Asleep) return;
    // The sleeper holds the lock until it waits, so the notification cannot come too soon.
    {
      const std::scoped_lock lock(mutex_);
    }
    wakeup_.notify_one();
  }

  void wait(bool spin) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (spin && state_ != State::Signalled && std::chrono::steady_clock::now() < deadline)
      relax();
    if (state_ != State::Signalled) {
      std::unique_lock lock(mutex_);
      State clear = State::Clear;
      state_.compare_exchange_strong(clear, State::Asleep);
      wakeup_.wait(lock, [&] { return state_ == State::Signalled; });
    }
    state_ = State::Clear;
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

  enum class State : std::uint8_t { Clear, Signalled, Asleep };

  alignas(kAlignment) std::atomic<State> state_ = State::Clear;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

}  // namespace opwright::runtime
