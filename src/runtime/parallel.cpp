#include "runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <thread>
#include <utility>

#include "runtime/scratch.h"
#include "runtime/shared_job.h"
#include "runtime/thread_pool.h"
#include "runtime/threads.h"

namespace opwright::runtime {
namespace {

thread_local const HostThreads* borrowed = nullptr;

/// A job on a host's threads. A scheduled task may start long after the job has ended, so the
/// caller and each such task hold a reference.
class HostedJob {
 public:
  HostedJob(const Job& job, int workers, void* scratch) : job_(workers), scratch_(scratch) {
    job_.open(job, workers);
  }

  /// Gives up the caller's reference.
  void run(const HostThreads& host) {
    if (host.team != nullptr) {
      host.team(host.pool, job_.workers(), join_team, this);
    } else {
      for (int worker = 1; worker < job_.workers() && try_schedule(host);) ++worker;
    }
    job_.work(0, scratch_);
    job_.close(/*spin=*/true);
    release();
  }

 private:
  static void join_team(void* data) {
    auto& self = *static_cast<HostedJob*>(data);
    if (std::this_thread::get_id() == self.caller_) return self.job_.work(0, self.scratch_);
    self.help();
  }

  static void run_scheduled(void* data) {
    auto& self = *static_cast<HostedJob*>(data);
    self.help();
    self.release();
  }

  bool try_schedule(const HostThreads& host) {
    ++references_;
    if (host.schedule(host.pool, run_scheduled, this)) return true;
    --references_;
    return false;
  }

  void help() {
    if (!job_.try_enter()) return;

    job_.help(next_worker_++);
    job_.leave();
  }

  void release() {
    if (--references_ == 0) delete this;
  }

  SharedJob job_;
  void* scratch_;
  std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<int> next_worker_ = 1;
  std::atomic<int> references_ = 1;
};

bool try_share(const Job& job, void* scratch) {
  const auto threads = static_cast<int>(std::min<std::int64_t>(usable_threads(), job.tasks));
  if (threads <= 1) return false;
  if (borrowed == nullptr) return try_run_on_own_threads(job, threads, scratch);
  HostedJob* hosted = nullptr;
  try {
    hosted = new HostedJob(job, threads, scratch);
  } catch (const std::bad_alloc&) {
    return false;
  }
  hosted->run(*borrowed);
  return true;
}

}  // namespace

BorrowedThreads::BorrowedThreads(const HostThreads& host)
    : host_(host), previous_(std::exchange(borrowed, &host_)) {}

BorrowedThreads::~BorrowedThreads() {
  borrowed = previous_;
}

int usable_threads() {
  return borrowed == nullptr ? thread_count() : std::clamp(borrowed->count, 1, thread_count());
}

bool run_job(const Job& job) {
  if (job.tasks <= 0) return job.scratch_bytes >= 0;
  const Scratch scratch(job.scratch_bytes);
  if (scratch.get() == nullptr) return false;
  if (!try_share(job, scratch.get())) job.run(job.context, 0, job.tasks, scratch.get());
  return true;
}

}  // namespace opwright::runtime
