#pragma once

#include "cpu/loops/runtime_calls.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

using LowerStep = Block (*)(const Step&, const Storage&, const Context&);

/// Runs the steps, as `lower_step` gives them, on each chunk in turn; or, if chunks are independent
/// and there are enough of them, on each in a task of its own.
Block lower_chunks(const Chunked& chunked, const Storage& storage, Context context,
                   LowerStep lower_step);

}  // namespace opwright::loops
