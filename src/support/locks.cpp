#include "support/locks.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <utility>

#include "support/error.h"
#include "support/interruption.h"
#include "support/progress.h"

namespace opwright {
namespace {

/// A signal handler sets the flag that interrupts, and cannot wake a thread that waits.
constexpr std::chrono::milliseconds kPollInterval(20);

struct Locks {
  /// It guards the other members too.
  std::mutex tables;
  std::condition_variable released;
  std::vector<const CompileLock*> held;
  /// While a fork waits, no new compilation starts, or else it might wait for ever.
  int waiting_forks = 0;
};

/// How many `CompileLock`s this thread holds.
thread_local int depth = 0;

Locks& locks();

void before_fork() {
  std::unique_lock tables(locks().tables);
  ++locks().waiting_forks;
  locks().released.wait(tables, [] { return locks().held.empty(); });
  --locks().waiting_forks;
  tables.release();
}

void after_fork_in_parent() {
  locks().tables.unlock();
  locks().released.notify_all();
}

void after_fork_in_child() {
  locks().tables.unlock();
  // The threads that were waiting do not exist here.
  std::construct_at(&locks().released);
  locks().waiting_forks = 0;
}

/// Never destroyed, as a host's threads may run kernels while the process exits.
Locks& locks() {
  static Locks* const all = [] {
    expect(pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0,
           "cannot register for fork");
    return new Locks;
  }();
  return *all;
}

}  // namespace

std::unique_lock<std::mutex> lock_tables() {
  return std::unique_lock(locks().tables);
}

CompileLock::CompileLock(const void* owner, std::vector<std::int64_t> key)
    : owner_(owner), key_(std::move(key)) {
  const auto is_rival = [this](const CompileLock* other) {
    return owner_ != nullptr && other->owner_ == owner_ && other->key_ == key_;
  };
  auto tables = lock_tables();
  while ((depth == 0 && locks().waiting_forks > 0) || std::ranges::any_of(locks().held, is_rival)) {
    throw_if_interrupted();
    locks().released.wait_for(tables, kPollInterval);
  }
  locks().held.push_back(this);
  tables.unlock();
  if (++depth == 1) note_compilation_began();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only the first call of `locks` can throw.
CompileLock::~CompileLock() {
  if (--depth == 0) note_compilation_ended();
  const auto tables = lock_tables();
  std::erase(locks().held, this);
  locks().released.notify_all();
}

}  // namespace opwright
