#pragma once

#include "ir/program.h"

namespace opwright {

/// Whether a tensor of this shape can be any number of times as large as the program's inputs and
/// results: none of those has an axis for each of its sizes. Scores `[T, T]` outgrow `[T, D]`.
bool outgrows(const Program& program, std::span<const Expr> shape);

/// Whether the stage is a reduction for all pairs of some things, as a matrix product is: each of
/// its loads ignores a loop of the result. What it is made from is then far smaller than it is.
bool is_all_pairs(const Compute& stage);

}  // namespace opwright
