#pragma once

#include "cpu/loops/runtime_calls.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

using LowerStep = Block (*)(const Step&, const Storage&, const Context&);

/// Runs the steps, as `lower_step` gives them, on each chunk. Chunks that add to the same sums
/// form *runs*, which take them in turn and have partial results. If there are enough runs, each is
/// a task; if not, threads share each step.
Block lower_chunks(const Chunked& chunked, const Storage& storage, const Context& context,
                   LowerStep lower_step);

}  // namespace opwright::loops
