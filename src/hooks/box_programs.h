#pragma once

#include <vector>

#include "ir/program.h"

/// Programs for one box of a tensor. Each gains two symbols for each axis of the box, in order:
/// where it starts, and its extent, which is positive.
namespace opwright {

/// Computes only a box of its one result, which is pointwise. Its other axes stay whole.
Program compute_box(Program program, const std::vector<std::size_t>& axes);

/// The tensors whose stages read `tensor`, if nothing else does, and if they can all take it a box
/// at a time: each adds its elements together, with a loop for each of its axes, and waits for no
/// other.
std::vector<TensorId> sums_of(const Program& program, TensorId tensor);

/// Is given only a box of `input`, and runs only the iterations that read it. The stages that do
/// are among its `sums_of`.
Program read_box(Program program, TensorId input);

}  // namespace opwright
