#include "support/progress.h"

#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "support/error.h"
#include "support/utf8.h"

namespace opwright {
namespace {

using ProgressClock = std::chrono::steady_clock;

/// The time between two lines, and the longest pause that does not end a spell of compiling.
constexpr std::chrono::milliseconds kProgressTick(200);

struct Compiling {
  std::thread::id thread;
  std::string name;
};

struct Progress {
  std::chrono::duration<double> delay;
  ProgressDisplay display;

  /// It guards the members below.
  std::mutex mutex;
  std::vector<Compiling> under_way;
  ProgressClock::time_point began;
  ProgressClock::time_point last_ended;
  bool has_ticker = false;
  bool is_on_terminal = false;
};

/// Null until a host asks. None is ever freed, as its ticker may outlive the process's statics.
std::atomic<Progress*> current_progress = nullptr;
/// The one that lists this thread as compiling.
thread_local Progress* listed_in = nullptr;

/// A job in the background would write over what the user is doing.
bool has_terminal() {
  const char* kind = std::getenv("TERM");
  if (kind == nullptr || std::string_view(kind) == "dumb" || isatty(STDERR_FILENO) == 0)
    return false;
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground < 0 || foreground == getpgrp();
}

/// Writes after the cursor, with no wrapping, and leaves the cursor where it was. So a line that
/// the program has begun is kept.
void draw_on_terminal(std::string_view line) {
  const auto part = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array parts{part("\0337\033[?7l\033[K"), part(line), part("\033[?7h\0338")};
  std::ignore = writev(STDERR_FILENO, parts.data(), parts.size());
}

/// Empty if there is nothing to show.
std::string progress_line(const Progress& progress) {
  const auto elapsed = ProgressClock::now() - progress.began;
  if (progress.under_way.empty() || elapsed < progress.delay) return "";
  const std::string& name = progress.under_way.front().name;
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(elapsed).count();
  return "opwright: compiling " + (name.empty() ? "an op" : printable(name)) + ", " +
         std::to_string(seconds) + " s";
}

bool has_paused(const Progress& progress) {
  return progress.under_way.empty() && ProgressClock::now() - progress.last_ended > kProgressTick;
}

/// The ticker's thread, which ends with the spell.
void tick_progress(Progress& progress) {
  std::string displayed;
  std::unique_lock lock(progress.mutex);
  while (!has_paused(progress) || !displayed.empty()) {
    const std::string line = progress_line(progress);
    if (!progress.display && !line.empty() && has_terminal()) {
      draw_on_terminal(line);
      progress.is_on_terminal = true;
    }
    lock.unlock();
    if (progress.display && line != displayed) progress.display(displayed = line);
    std::this_thread::sleep_for(kProgressTick);
    lock.lock();
  }
  progress.has_ticker = false;
}

bool try_start_ticker(Progress& progress) {
  // The thread inherits this mask, which leaves the host's signals to the host's threads.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  bool has_started = true;
  try {
    std::thread(tick_progress, std::ref(progress)).detach();
  } catch (const std::exception&) {
    has_started = false;
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return has_started;
}

/// The ticker does not exist in a child, and may have held the mutex.
void restart_progress_in_child() {
  if (const Progress* inherited = current_progress)
    current_progress = new Progress{.delay = inherited->delay};
}

}  // namespace

void show_progress(std::chrono::duration<double> delay, ProgressDisplay display) {
  static const int failure = pthread_atfork(nullptr, nullptr, restart_progress_in_child);
  expect(failure == 0, "cannot register for fork");
  current_progress = new Progress{.delay = delay, .display = std::move(display)};
}

void note_compilation_began() noexcept {
  Progress* const progress = current_progress;
  if (progress == nullptr || (!progress->display && !has_terminal())) return;
  const std::lock_guard lock(progress->mutex);
  if (has_paused(*progress)) progress->began = ProgressClock::now();
  try {
    progress->under_way.push_back(
        {std::this_thread::get_id(), std::string(CompileSubject::current())});
  } catch (const std::bad_alloc&) {
    return;
  }
  listed_in = progress;
  if (!progress->has_ticker) progress->has_ticker = try_start_ticker(*progress);
}

void note_compilation_ended() noexcept {
  Progress* const progress = std::exchange(listed_in, nullptr);
  if (progress == nullptr) return;
  const std::lock_guard lock(progress->mutex);
  std::erase_if(progress->under_way,
                [](const Compiling& one) { return one.thread == std::this_thread::get_id(); });
  progress->last_ended = ProgressClock::now();
  if (std::exchange(progress->is_on_terminal, false)) draw_on_terminal("");
}

}  // namespace opwright
