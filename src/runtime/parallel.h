#pragma once

#include <cstdint>

namespace opwright::runtime {

/// Independent tasks, numbered from 0, each with the use of `scratch_bytes` of aligned memory.
struct Job {
  /// Runs tasks [begin, end). Must not throw.
  void (*run)(const void* context, std::int64_t begin, std::int64_t end, void* scratch);
  const void* context;
  std::int64_t tasks;
  std::int64_t scratch_bytes;
};

/// A framework's threads, `count` of them with the caller's. Exactly one of the functions is set.
struct HostThreads {
  using Task = void (*)(void* data);

  int count = 1;
  void* pool = nullptr;
  /// Runs the task once, at any later time, or returns false. Nothing waits for it to start.
  bool (*schedule)(void* pool, Task task, void* data) = nullptr;
  /// Runs the task on up to `threads` threads, the caller's among them, and waits for them all.
  void (*team)(void* pool, int threads, Task task, void* data) = nullptr;
};

/// While it lives, this thread's jobs use a host's threads in place of our own, which would fight
/// those for the cores. `thread_count()` still caps their number.
class BorrowedThreads {
 public:
  explicit BorrowedThreads(const HostThreads& host);
  BorrowedThreads(const BorrowedThreads&) = delete;
  BorrowedThreads& operator=(const BorrowedThreads&) = delete;
  ~BorrowedThreads();

 private:
  HostThreads host_;
  const HostThreads* previous_;
};

/// How many threads a job from this thread may have. Within a shared job it is 1.
int usable_threads();

/// Runs each task once, on the caller's thread and on others. A caller that finds our threads busy
/// runs them all itself. False, with nothing run, if the scratch cannot be had.
bool run_job(const Job& job);

/// The same for `body(task, scratch)`.
template <typename Body>
bool parallel_for(std::int64_t tasks, std::int64_t scratch_bytes, const Body& body) {
  const auto run = [](const void* context, std::int64_t begin, std::int64_t end, void* scratch) {
    for (std::int64_t task = begin; task < end; ++task) {
      (*static_cast<const Body*>(context))(task, scratch);
    }
  };
  return run_job({.run = run, .context = &body, .tasks = tasks, .scratch_bytes = scratch_bytes});
}

/// Calls `body(begin, end)` on pieces of [0, count) of `grain` elements, but for the last.
template <typename Body>
void parallel_ranges(std::int64_t count, std::int64_t grain, const Body& body) {
  parallel_for((count + grain - 1) / grain, 0, [&](std::int64_t task, void*) {
    const std::int64_t begin = task * grain;
    body(begin, count - begin < grain ? count : begin + grain);
  });
}

}  // namespace opwright::runtime
