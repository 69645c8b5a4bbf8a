#include "runtime/thread_pool.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <csignal>
#include <exception>
#include <memory>
#include <thread>

#include "runtime/event.h"
#include "runtime/quota.h"
#include "runtime/shared_job.h"
#include "runtime/threads.h"

namespace opwright::runtime {
namespace {

/// Each worker but the caller has a thread, which sleeps on an event of its own.
class ThreadPool {
 public:
  bool try_run(const Job& job, int threads, void* scratch) {
    if (busy_.exchange(true)) return false;
    const int workers = start_workers(threads);
    spin_ = workers <= cpus_;
    job_.open(job, workers);
    wake_after(0);
    job_.work(0, scratch);
    job_.close(spin_);
    busy_ = false;
    return true;
  }

 private:
  /// Returns how many workers there are, which is fewer if the system refuses a thread.
  int start_workers(int threads) {
    if (started_ >= threads) return threads;
    // Workers inherit this mask, which leaves the host's signals to the host's threads.
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    while (started_ < threads && try_start_worker(started_)) ++started_;
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return started_;
  }

  bool try_start_worker(int worker) {
    try {
      wakeups_[worker] = std::make_unique<Event>();
      std::thread([this, worker] { serve(worker); }).detach();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  /// Each wakes two more, so that no thread makes many system calls before it starts.
  void wake_after(int worker) {
    for (const int next : {2 * worker + 1, 2 * worker + 2}) {
      if (next < job_.workers()) wakeups_[next]->signal();
    }
  }

  [[noreturn]] void serve(int worker) {
    pthread_setname_np(pthread_self(), "opwright");
    while (true) {
      wakeups_[worker]->wait(spin_);
      if (!job_.try_enter()) continue;
      wake_after(worker);
      if (worker < job_.workers()) job_.help(worker);
      job_.leave();
    }
  }

  SharedJob job_{kMostThreads};
  const int cpus_ = available_cpus();
  std::atomic<bool> busy_ = false;
  std::atomic<bool> spin_ = false;
  std::array<std::unique_ptr<Event>, kMostThreads> wakeups_;
  int started_ = 1;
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
