#include "torch/openmp.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>

namespace opwright::torch {
namespace {

using Task = runtime::HostThreads::Task;
using Parallel = void (*)(Task task, void* data, unsigned threads, unsigned flags);

const pid_t kFirstProcess = getpid();

/// The OpenMP runtimes of GNU, LLVM and Intel all have this entry point.
Parallel openmp_parallel() {
  static const auto parallel = [] {
    void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<Parallel>(library == nullptr ? nullptr
                                                         : dlsym(library, "GOMP_parallel"));
  }();
  return parallel;
}

thread_local int team_size = 1;

/// The team always has PyTorch's size, as OpenMP ends the threads that a smaller one leaves out.
void run_team(void* /*pool*/, int threads, Task task, void* data) {
  struct Work {
    std::atomic<int> places;
    Task task;
    void* data;
  } work{threads, task, data};
  const auto take_place = [](void* shared) {
    Work& offered = *static_cast<Work*>(shared);
    if (offered.places-- > 0) offered.task(offered.data);
  };
  openmp_parallel()(take_place, &work, team_size, 0);
}

}  // namespace

std::optional<runtime::HostThreads> openmp_threads(int count) {
  if (openmp_parallel() == nullptr || (count > 1 && getpid() != kFirstProcess)) return std::nullopt;
  team_size = count;
  return runtime::HostThreads{.count = count, .team = run_team};
}

}  // namespace opwright::torch
