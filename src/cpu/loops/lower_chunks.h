#pragma once

#include <functional>

#include "cpu/loops/runtime_calls.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// Runs the steps, as `lower_step` gives them, on each chunk in turn; or, if chunks are independent
/// and there are enough of them, on each in a task of its own.
Block lower_chunks(const Chunked& chunked, const std::vector<TensorId>& homes, Context context,
                   const std::function<Block(const Step&, const Context&)>& lower_step);

}  // namespace opwright::loops
