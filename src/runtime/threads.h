#pragma once

#include <cstdint>

namespace opwright::runtime {

constexpr int kMostThreads = 1024;

/// How many threads run a kernel, the caller's included. It starts as OPWRIGHT_NUM_THREADS, or else
/// as the CPUs that the affinity mask and the cgroup quota allow.
int thread_count();

/// Throws a value error unless `count` is from 1 to `kMostThreads`.
void set_thread_count(int count);
/// The same, but gives false in place of the error.
bool try_set_thread_count(std::int64_t count);

}  // namespace opwright::runtime
