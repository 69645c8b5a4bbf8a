#pragma once

#include <vector>

#include "ir/program.h"

/// Programs for one box of a tensor. Each gains two symbols for each axis of the box, in order:
/// where it starts, and its extent, which is positive.
namespace opwright {

/// Computes only a box of its one result, which is pointwise. Its other axes stay whole.
Program compute_box(Program program, const std::vector<std::size_t>& axes);

/// If the stages that read `tensor` can all take it a box at a time, gives each one's updates a
/// stage of their own that starts from zero, and lists those totals. Each such reader adds its
/// elements together, has a loop for each of its axes, and waits for no other.
///
///     y[i] = x[i]                     total[ids[p]] += t[p]
///     y[ids[p]] += t[p]         ->    y[i] = x[i] + total[i]
std::vector<TensorId> split_sums(Program& program, TensorId tensor);

/// Is given only a box of `input`, and runs only the iterations that read it. The stages that do
/// are such totals.
Program read_box(Program program, TensorId input);

}  // namespace opwright
