#include "runtime/parallel.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <latch>
#include <thread>
#include <vector>

#include "runtime/abi.h"
#include "runtime/memory.h"
#include "runtime/threads.h"
#include "support/error.h"

namespace opwright::runtime {
namespace {

class Parallel : public testing::Test {
 protected:
  void TearDown() override { set_thread_count(original_); }

 private:
  int original_ = thread_count();
};

/// Also that no other task shares a task's scratch.
bool runs_each_once(std::int64_t tasks) {
  std::vector<std::atomic<int>> runs(tasks);
  parallel_for(tasks, 8, [&](std::int64_t task, void* scratch) {
    auto* mark = static_cast<volatile std::int64_t*>(scratch);
    *mark = task;
    if (task % 64 == 1) std::this_thread::yield();
    runs[task] += *mark == task ? 1 : 2;
  });
  return std::ranges::all_of(runs, [](int count) { return count == 1; });
}

/// Returns only if that many threads run at once.
template <typename Body>
void on_each_thread(int threads, const Body& body) {
  std::latch all_here(threads);
  parallel_for(threads, 4096, [&](std::int64_t task, void* scratch) {
    all_here.arrive_and_wait();
    body(task, scratch);
  });
}

TEST_F(Parallel, RunsEachTaskOnce) {
  for (const int threads : {1, 7, 2, 33, 3}) {
    set_thread_count(threads);
    EXPECT_EQ(ow_thread_count(), threads);
    for (const std::int64_t tasks : {0, 1, 2, 3, 6, 7, 8, 100, 513, 2001}) {
      EXPECT_TRUE(runs_each_once(tasks)) << tasks << " tasks on " << threads << " threads";
    }
  }
}

TEST_F(Parallel, CountsPastThirtyTwoBits) {
  set_thread_count(3);
  static std::atomic<std::int64_t> total;
  total = 0;
  const auto add = [](const void*, std::int64_t begin, std::int64_t end, void*) {
    total += end - begin;
  };
  ASSERT_TRUE(run_job({.run = add, .tasks = (1L << 40) + 1}));
  EXPECT_EQ(total, (1L << 40) + 1);
}

TEST_F(Parallel, ScratchStaysWhereItWas) {
  set_thread_count(7);
  std::array<void*, 7> addresses{};
  on_each_thread(7, [&](std::int64_t task, void* scratch) { addresses[task] = scratch; });
  on_each_thread(7, [&](std::int64_t task, void* scratch) { EXPECT_EQ(addresses[task], scratch); });
}

TEST_F(Parallel, ImpossibleScratchFailsAndRunsNothing) {
  const Task fail = [](const std::int64_t*, std::int64_t, void*) {
    ADD_FAILURE();
    return kSucceeded;
  };
  EXPECT_EQ(ow_parallel(fail, nullptr, 4, -1), kOutOfMemory);
  EXPECT_EQ(ow_parallel(fail, nullptr, 4, 1L << 55), kOutOfMemory);
}

TEST_F(Parallel, GivesTheStatusOfATaskThatFailed) {
  set_thread_count(3);
  const Task fifth_fails = [](const std::int64_t* status, std::int64_t task, void*) {
    return task == 5 ? *status : kSucceeded;
  };
  for (const std::int64_t status : {kSucceeded, kOutOfMemory, kInterrupted})
    EXPECT_EQ(ow_parallel(fifth_fails, &status, 9, 0), status);
}

TEST_F(Parallel, WorkersTakeTheCallersFloatModes) {
  set_thread_count(3);
  for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    on_each_thread(3, [&](std::int64_t, void*) { EXPECT_EQ(std::fegetround(), mode); });
  }
}

TEST_F(Parallel, Nests) {
  set_thread_count(3);
  parallel_for(9, 8, [](std::int64_t task, void* scratch) {
    *static_cast<std::int64_t*>(scratch) = -task;
    EXPECT_TRUE(runs_each_once(20));
    EXPECT_EQ(*static_cast<std::int64_t*>(scratch), -task);
  });
}

TEST_F(Parallel, ManyCallersAtOnce) {
  set_thread_count(4);
  std::vector<std::jthread> callers(6);
  for (auto& caller : callers) {
    caller = std::jthread([] {
      for (int round = 0; round < 100; ++round) EXPECT_TRUE(runs_each_once(round % 12));
    });
  }
}

TEST_F(Parallel, SurvivesAForkInTheMiddleOfAJob) {
  set_thread_count(3);
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested())
      parallel_for(6, 0, [](std::int64_t, void*) { allocate_shared(1 << 20); });
  });
  for (int round = 0; round < 10; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      on_each_thread(3, [](std::int64_t, void*) { allocate_shared(1 << 20); });
      _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

/// Stands for a framework. It starts a thread for each task, and checks that it gets them back as
/// it lent them.
struct Host {
  static void lend(HostThreads::Task task, void* data) {
    std::fesetround(FE_DOWNWARD);
    task(data);
    EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  }

  static bool schedule(void* pool, HostThreads::Task task, void* data) {
    static_cast<Host*>(pool)->threads.emplace_back(lend, task, data);
    return true;
  }

  static void team(void* pool, int size, HostThreads::Task task, void* data) {
    for (int member = 1; member < size; ++member) schedule(pool, task, data);
    task(data);
    for (std::jthread& thread : static_cast<Host*>(pool)->threads) {
      if (thread.joinable()) thread.join();
    }
  }

  std::array<HostThreads, 2> both_kinds(int count) {
    return {{{count, this, schedule, nullptr}, {count, this, nullptr, team}}};
  }

  std::vector<std::jthread> threads;
};

TEST_F(Parallel, RunsEachTaskOnceOnAHostsThreads) {
  set_thread_count(4);
  Host host;
  for (const HostThreads& kind : host.both_kinds(3)) {
    const BorrowedThreads borrowed(kind);
    for (const std::int64_t tasks : {0, 1, 2, 3, 100, 2001}) EXPECT_TRUE(runs_each_once(tasks));
  }
}

TEST_F(Parallel, BorrowsNoMoreThreadsThanEitherSideAllows) {
  for (const auto& [ours, theirs] : {std::pair(3, 5), std::pair(5, 3)}) {
    set_thread_count(ours);
    Host host;
    for (const HostThreads& kind : host.both_kinds(theirs)) {
      const BorrowedThreads borrowed(kind);
      EXPECT_TRUE(runs_each_once(50));
    }
    EXPECT_TRUE(runs_each_once(50));
    EXPECT_EQ(host.threads.size(), 2 + 2);
  }
}

TEST_F(Parallel, AHostsThreadsTakeTheCallersFloatModesAndKeepNestedJobs) {
  set_thread_count(3);
  Host host;
  for (const HostThreads& kind : host.both_kinds(3)) {
    const BorrowedThreads borrowed(kind);
    on_each_thread(3, [](std::int64_t, void*) {
      EXPECT_EQ(std::fegetround(), FE_TONEAREST);
      const std::thread::id outer = std::this_thread::get_id();
      parallel_for(500, 0, [&](std::int64_t, void*) {
        std::this_thread::yield();
        EXPECT_EQ(std::this_thread::get_id(), outer);
      });
    });
  }
  EXPECT_EQ(host.threads.size(), 2 + 2);
}

TEST_F(Parallel, WaitsForNoTaskThatAHostDelaysOrRefuses) {
  using Queue = std::vector<std::pair<HostThreads::Task, void*>>;
  const auto queue_two = [](void* pool, HostThreads::Task task, void* data) {
    Queue& queue = *static_cast<Queue*>(pool);
    if (queue.size() == 2) return false;
    queue.emplace_back(task, data);
    return true;
  };
  set_thread_count(5);
  Queue queue;
  const BorrowedThreads borrowed({.count = 5, .pool = &queue, .schedule = queue_two});
  int runs = 0;
  parallel_for(20, 0, [&](std::int64_t, void*) { ++runs; });
  ASSERT_EQ(queue.size(), 2);
  for (const auto& [task, data] : queue) task(data);
  EXPECT_EQ(runs, 20);
}

TEST_F(Parallel, RefusesUnreasonableCounts) {
  for (const int count : {-1, 0, kMostThreads + 1}) EXPECT_THROW(set_thread_count(count), Error);
}

}  // namespace
}  // namespace opwright::runtime
