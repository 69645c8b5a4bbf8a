#pragma once

#include <atomic>
#include <exception>
#include <utility>

/// Lets a host end a long compilation or kernel, by setting a flag from any thread or from a signal
/// handler. The work gives no results, and leaves nothing half done.
namespace opwright {

/// Once set, it must stay set until the work that watches it has ended.
using StopFlag = std::atomic<bool>;

/// It is no `Error`, so nothing that recovers from those can swallow it.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "the op was interrupted"; }
};

/// While it lives, this thread's work watches `flag`.
class Interruptible {
 public:
  explicit Interruptible(const StopFlag& flag) : previous_(std::exchange(watched_, &flag)) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { watched_ = previous_; }

  static const StopFlag& flag() { return *watched_; }

 private:
  static constexpr StopFlag kNever = false;
  static inline thread_local const StopFlag* watched_ = &kNever;

  const StopFlag* previous_;
};

inline void throw_if_interrupted() {
  if (Interruptible::flag()) throw Interrupted();
}

}  // namespace opwright
