#include "runtime/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "runtime/blocks.h"
#include "runtime/quota.h"
#include "runtime/threads.h"

namespace opwright::runtime {
namespace {

/// Long enough to bridge the gap between two loops of a kernel, and short enough not to take a core
/// from the host's own threads.
constexpr std::chrono::microseconds kSpinTime{60};

/// Tasks are claimed in at most this many chunks to a thread, so that claiming costs little.
constexpr std::int64_t kChunksPerThread = 256;

/// A thread keeps scratch up to this size; more goes back to the bounded pool.
constexpr std::int64_t kMostKeptScratch = std::int64_t{16} << 20;

/// A loan of this thread's scratch, which stays at one address, and so in this core's cache, from
/// job to job. A nested job finds it lent out, and gets a block of its own.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes) : bytes_(bytes) {
    if (bytes <= 0) return;
    block_ = std::move(kept());
    if (!block_ || size_of_block(block_.get()) < bytes) block_.reset(acquire_block(bytes));
    if (block_) count_scratch(bytes);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (!block_) return;
    count_scratch(-bytes_);
    if (size_of_block(block_.get()) <= kMostKeptScratch) kept() = std::move(block_);
  }

  /// Null on failure only.
  void* get() const {
    alignas(kAlignment) static std::array<char, kAlignment> nothing;
    return bytes_ == 0 ? nothing.data() : block_.get();
  }

 private:
  static Block& kept() {
    thread_local Block block;
    return block;
  }

  std::int64_t bytes_;
  Block block_;
};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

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
  enum class State : std::uint8_t { Quiet, Rung, Asleep };

  alignas(kAlignment) std::atomic<State> state_ = State::Quiet;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

/// One thread's run of chunks. Its owner takes from the front and thieves from the back, so that a
/// chunk tends to run on the same core in one job after another.
class Share {
 public:
  void assign(std::int64_t begin, std::int64_t end) {
    range_ = Range{static_cast<std::int32_t>(begin), static_cast<std::int32_t>(end)};
  }

  std::optional<std::int64_t> claim(bool as_owner) {
    for (Range range = range_; range.begin < range.end;) {
      Range rest = range;
      const std::int32_t chunk = as_owner ? rest.begin++ : --rest.end;
      if (range_.compare_exchange_weak(range, rest)) return chunk;
    }
    return std::nullopt;
  }

 private:
  struct alignas(8) Range {
    std::int32_t begin;
    std::int32_t end;
  };

  alignas(kAlignment) std::atomic<Range> range_;
};

/// Seat 0 is the caller's, and each other seat has a thread. A job never waits for a thread to
/// wake: those that are late find their shares stolen, and the door shut.
class ThreadPool {
 public:
  /// False if another job has the pool.
  bool try_run(const Job& job, int threads, void* scratch) {
    if (busy_.exchange(true)) return false;
    open(job, hire(threads));
    work(0, scratch);
    if (door_.fetch_and(~kOpen) != kOpen) seats_[0]->bell.wait(spin_);
    busy_ = false;
    return true;
  }

 private:
  struct Seat {
    Bell bell;
    Share share;
  };

  /// `door_` holds this flag, and the number of workers that are inside the job.
  static constexpr std::uint32_t kOpen = 1U << 31;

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
      seats_[seat] = std::make_unique<Seat>();
      if (seat > 0) std::thread([this, seat] { serve(seat); }).detach();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  void open(const Job& job, int threads) {
    job_ = job;
    threads_ = threads;
    spin_ = threads <= cpus_;
    grain_ = (job.tasks - 1) / (kChunksPerThread * threads) + 1;
    std::fegetenv(&float_modes_);
    const std::int64_t chunks = (job.tasks - 1) / grain_ + 1;
    for (int seat = 0; seat < threads; ++seat) {
      seats_[seat]->share.assign(chunks * seat / threads, chunks * (seat + 1) / threads);
    }
    door_ = kOpen;
  }

  void work(int seat, void* scratch) {
    // Each wakes two more, so that no thread makes many system calls before it starts.
    for (const int next : {2 * seat + 1, 2 * seat + 2}) {
      if (next < threads_) seats_[next]->bell.ring();
    }
    for (int step = 0; step < threads_; ++step) {
      Share& share = seats_[(seat + step) % threads_]->share;
      while (const auto chunk = share.claim(step == 0)) {
        const std::int64_t begin = *chunk * grain_;
        job_.run(job_.context, begin, begin + std::min(grain_, job_.tasks - begin), scratch);
      }
    }
  }

  bool try_enter() {
    for (std::uint32_t door = door_; (door & kOpen) != 0;) {
      if (door_.compare_exchange_weak(door, door + 1)) return true;
    }
    return false;
  }

  [[noreturn]] void serve(int seat) {
    pthread_setname_np(pthread_self(), "opwright");
    while (true) {
      seats_[seat]->bell.wait(spin_);
      if (!try_enter()) continue;
      if (seat < threads_) {
        // Hosts flush subnormals on some threads; a result must not depend on who ran a task.
        std::fesetenv(&float_modes_);
        const Scratch scratch(job_.scratch_bytes);
        if (scratch.get() != nullptr) work(seat, scratch.get());
      }
      const bool last_out_of_a_shut_door = door_.fetch_sub(1) == 1;
      if (last_out_of_a_shut_door) seats_[0]->bell.ring();
    }
  }

  const int cpus_ = available_cpus();
  std::atomic<bool> busy_ = false;
  std::atomic<bool> spin_ = false;
  std::atomic<std::uint32_t> door_ = 0;
  std::array<std::unique_ptr<Seat>, kMostThreads> seats_;
  int hired_ = 0;

  // The job, which changes only while the door is shut and no worker is inside.
  Job job_{};
  int threads_ = 0;
  std::int64_t grain_ = 1;
  std::fenv_t float_modes_{};
};

/// A pool is never destroyed: its threads sleep until the process ends. The child of a fork has
/// none of them, so it forgets the pool and starts another.
ThreadPool* thread_pool() {
  static std::atomic<ThreadPool*> current = nullptr;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
  ThreadPool* pool = current;
  if (pool != nullptr) return pool;
  std::unique_ptr<ThreadPool> fresh(new (std::nothrow) ThreadPool);
  return current.compare_exchange_strong(pool, fresh.get()) ? fresh.release() : pool;
}

}  // namespace

bool run_job(const Job& job) {
  if (job.tasks <= 0) return job.scratch_bytes >= 0;
  const Scratch scratch(job.scratch_bytes);
  if (scratch.get() == nullptr) return false;
  const auto threads = static_cast<int>(std::min<std::int64_t>(thread_count(), job.tasks));
  ThreadPool* pool = threads > 1 ? thread_pool() : nullptr;
  if (pool == nullptr || !pool->try_run(job, threads, scratch.get())) {
    job.run(job.context, 0, job.tasks, scratch.get());
  }
  return true;
}

}  // namespace opwright::runtime
