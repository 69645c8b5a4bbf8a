#pragma once

#include <chrono>
#include <functional>
#include <string_view>
#include <utility>

/// Tells a person who is waiting that a compilation is under way. Nothing is shown unless a host
/// asks for it.
namespace opwright {

/// Is given each new line, and at last an empty one. It runs on a thread of its
/// own, under no lock, so it may wait for a lock of the host's. It must not throw.
using ProgressDisplay = std::function<void(std::string_view line)>;

/// From now on, shows a line once compiling has gone on for `delay`. Compilations that follow each
/// other at once count as one, as do those of one call.
///
/// The line goes to `display`. With none, and in a forked child, it goes to the standard error if
/// that is a terminal, and is erased before the compilation returns.
void show_progress(std::chrono::duration<double> delay, ProgressDisplay display = {});

/// While it lives, what this thread compiles is shown under `name`, which must outlive it.
class CompileSubject {
 public:
  explicit CompileSubject(std::string_view name) : previous_(std::exchange(current_, name)) {}
  CompileSubject(const CompileSubject&) = delete;
  CompileSubject& operator=(const CompileSubject&) = delete;
  ~CompileSubject() { current_ = previous_; }

  static std::string_view current() { return current_; }

 private:
  static inline thread_local std::string_view current_;

  std::string_view previous_;
};

/// A thread's outermost `CompileLock` calls these while it is held, so no `fork` comes between.
void note_compilation_began() noexcept;
void note_compilation_ended() noexcept;

}  // namespace opwright
