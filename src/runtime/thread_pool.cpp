#include "runtime/thread_pool.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <csignal>
#include <exception>
#include <memory>
#include <thread>

#include "runtime/bell.h"
#include "runtime/quota.h"
#include "runtime/shared_job.h"
#include "runtime/threads.h"

namespace opwright::runtime {
namespace {

/// Each seat but the caller's has a thread, which sleeps on its bell.
class ThreadPool {
 public:
  bool try_run(const Job& job, int threads, void* scratch) {
    if (busy_.exchange(true)) return false;
    const int seats = hire(threads);
    spin_ = seats <= cpus_;
    job_.open(job, seats);
    wake_after(0);
    job_.work(0, scratch);
    job_.shut(spin_);
    busy_ = false;
    return true;
  }

 private:
  /// Returns how many seats are filled, which is fewer if the system refuses a thread.
  int hire(int threads) {
    if (hired_ >= threads) return threads;
    // Workers inherit this mask, which leaves the host's signals to the host's threads.
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    while (hired_ < threads && try_fill_seat(hired_)) ++hired_;
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return hired_;
  }

  bool try_fill_seat(int seat) {
    try {
      bells_[seat] = std::make_unique<Bell>();
      std::thread([this, seat] { serve(seat); }).detach();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  /// Each wakes two more, so that no thread makes many system calls before it starts.
  void wake_after(int seat) {
    for (const int next : {2 * seat + 1, 2 * seat + 2}) {
      if (next < job_.seats()) bells_[next]->ring();
    }
  }

  [[noreturn]] void serve(int seat) {
    pthread_setname_np(pthread_self(), "opwright");
    while (true) {
      bells_[seat]->wait(spin_);
      if (!job_.try_enter()) continue;
      wake_after(seat);
      if (seat < job_.seats()) job_.help(seat);
      job_.leave();
    }
  }

  SharedJob job_{kMostThreads};
  const int cpus_ = available_cpus();
  std::atomic<bool> busy_ = false;
  std::atomic<bool> spin_ = false;
  std::array<std::unique_ptr<Bell>, kMostThreads> bells_;
  int hired_ = 1;
};

/// A pool is never destroyed: its threads sleep until the process ends. The child of a fork has
/// none of them, so it forgets the pool and starts another.
ThreadPool* thread_pool() {
  static std::atomic<ThreadPool*> current = nullptr;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
  ThreadPool* pool = current;
  if (pool != nullptr) return pool;
  try {
    auto fresh = std::make_unique<ThreadPool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? fresh.release() : pool;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace

bool try_run_on_own_threads(const Job& job, int threads, void* scratch) {
  ThreadPool* pool = thread_pool();
  return pool != nullptr && pool->try_run(job, threads, scratch);
}

}  // namespace opwright::runtime
