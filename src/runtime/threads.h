#pragma once

namespace opwright::runtime {

/// How many threads run a kernel, the caller's included. It starts as OPWRIGHT_NUM_THREADS, or else
/// as the CPUs that the affinity mask and the cgroup quota allow.
int thread_count();

/// Throws a value error unless `count` is positive and within reason.
void set_thread_count(int count);

}  // namespace opwright::runtime
