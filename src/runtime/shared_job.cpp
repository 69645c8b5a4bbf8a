#include "runtime/shared_job.h"

#include <algorithm>

#include "runtime/scratch.h"

namespace opwright::runtime {
namespace {

/// Tasks are claimed in at most this many chunks to a worker, so that claiming costs little.
constexpr std::int64_t kChunksPerWorker = 256;

}  // namespace

void SharedJob::Queue::assign(std::int64_t begin, std::int64_t end) {
  range_ = Range{static_cast<std::int32_t>(begin), static_cast<std::int32_t>(end)};
}

std::optional<std::int64_t> SharedJob::Queue::claim(bool as_owner) {
  for (Range range = range_; range.begin < range.end;) {
    Range rest = range;
    const std::int32_t chunk = as_owner ? rest.begin++ : --rest.end;
    if (range_.compare_exchange_weak(range, rest)) return chunk;
  }
  return std::nullopt;
}

void SharedJob::open(const Job& job, int workers) {
  job_ = job;
  workers_ = workers;
  grain_ = (job.tasks - 1) / (kChunksPerWorker * workers) + 1;
  std::fegetenv(&float_modes_);
  const std::int64_t chunks = (job.tasks - 1) / grain_ + 1;
  for (int worker = 0; worker < workers; ++worker) {
    queues_[worker].assign(chunks * worker / workers, chunks * (worker + 1) / workers);
  }
  state_ = kOpen;
}

void SharedJob::work(int worker, void* scratch) {
  // A job within a task stays on its thread, as the others are taken.
  const BorrowedThreads alone({});
  for (int step = 0; step < workers_; ++step) {
    Queue& queue = queues_[(worker + step) % workers_];
    while (const auto chunk = queue.claim(step == 0)) {
      const std::int64_t begin = *chunk * grain_;
      job_.run(job_.context, begin, begin + std::min(grain_, job_.tasks - begin), scratch);
    }
  }
}

void SharedJob::close(bool spin) {
  if (state_.fetch_and(~kOpen) != kOpen) all_left_.wait(spin);
}

bool SharedJob::try_enter() {
  for (std::uint32_t state = state_; (state & kOpen) != 0;) {
    if (state_.compare_exchange_weak(state, state + 1)) return true;
  }
  return false;
}

void SharedJob::help(int worker) {
  const Scratch scratch(job_.scratch_bytes);
  if (scratch.get() == nullptr) return;
  // Hosts flush subnormals on some threads; a result must not depend on who ran a task.
  std::fenv_t own_modes;
  std::fegetenv(&own_modes);
  std::fesetenv(&float_modes_);
  work(worker, scratch.get());
  std::fesetenv(&own_modes);
}

void SharedJob::leave() {
  const bool is_last_after_close = state_.fetch_sub(1) == 1;
  if (is_last_after_close) all_left_.signal();
}

}  // namespace opwright::runtime
