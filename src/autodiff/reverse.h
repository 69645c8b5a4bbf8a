#pragma once

#include <optional>
#include <span>

#include "ir/program.h"

namespace opwright {

/// Reverse mode. The adjoint of a gather is a scatter-add over the same loops, and the reverse:
///
///     y[b, d] += table[ids[j], d]   ->   d_table[ids[j], d] += d_y[b, d]
///
/// `cotangents` has, for each result, an input of its shape, or nothing for zero. The program that
/// comes back keeps every stage and check, and its results are the gradients of `sources`. Tensors
/// that do not depend on a cotangent get the same ids whichever cotangents are absent.
Program differentiate_reverse(Program program, std::span<const TensorId> sources,
                              std::span<const std::optional<TensorId>> cotangents);

}  // namespace opwright
