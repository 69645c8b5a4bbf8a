#pragma once

#include "runtime/parallel.h"

namespace opwright::runtime {

/// Runs a job on the caller's thread, with `scratch`, and on up to `threads - 1` of our own. False,
/// with nothing run, if another job has them.
bool try_run_on_own_threads(const Job& job, int threads, void* scratch);

}  // namespace opwright::runtime
