#pragma once

#include <atomic>
#include <cfenv>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/event.h"
#include "runtime/parallel.h"

namespace opwright::runtime {

/// A job that workers share by work stealing. Worker 0 is the caller, which never waits for a
/// helper to arrive: one that is late finds its queue emptied and the job closed. It may then be
/// opened again for another job.
class SharedJob {
 public:
  explicit SharedJob(int most_workers) : queues_(most_workers) {}

  void open(const Job& job, int workers);
  /// Runs the worker's own tasks, and then whatever the others have not started.
  void work(int worker, void* scratch);
  /// Returns when the helpers that are inside have left.
  void close(bool spin);

  /// A helper may use `workers` and `help` only between an entry and `leave`.
  bool try_enter();
  int workers() const { return workers_; }
  /// Works with the caller's float modes and with this thread's scratch.
  void help(int worker);
  void leave();

 private:
  /// One worker's range of chunks. Its owner takes from the front and thieves from the back, so
  /// that a chunk tends to run on the same core in one job after another.
  class Queue {
   public:
    void assign(std::int64_t begin, std::int64_t end);
    std::optional<std::int64_t> claim(bool as_owner);

   private:
    struct alignas(8) Range {
      std::int32_t begin;
      std::int32_t end;
    };

    alignas(kAlignment) std::atomic<Range> range_;
  };

  /// `state_` holds this flag, and the number of helpers that are inside.
  static constexpr std::uint32_t kOpen = 1U << 31;

  std::atomic<std::uint32_t> state_ = 0;
  std::vector<Queue> queues_;

  // These change only while the job is closed and no helper is inside.
  Job job_{};
  int workers_ = 0;
  std::int64_t grain_ = 1;
  std::fenv_t float_modes_{};

  Event all_left_;
};

}  // namespace opwright::runtime
