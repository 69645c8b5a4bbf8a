#pragma once

#include <vector>

#include "ir/program.h"

/// Programs for one box of a tensor. Each gains two symbols for each axis of the box, in order:
/// where it starts, and its extent, which is positive.
namespace opwright {

/// Computes only a box of its one result, which is pointwise. Its other axes stay whole.
Program compute_box(Program program, const std::vector<std::size_t>& axes);

/// Is given only a box of `input`, and runs only the iterations that read it. Each stage that reads
/// it has a loop for each of its axes.
Program read_box(Program program, TensorId input);

}  // namespace opwright
