#pragma once

#include <optional>

#include "gpu/schedule/schedule.h"

namespace opwright::gpu {

/// Puts nests under the loops that they share. The static loops that all of them keep are the root.
///
///     m[i] max= x[i, j]                  for i:
///     s[i] += exp(x[i, j] - m[i])   ->       for j: m
///     y[i, j] = exp(...) / s[i]              for j: s
///                                            for j: y
///
/// A nest may read what an earlier one writes only at the index of the write, and only within the
/// loops that the writer keeps, where the value is in registers. Gives nothing if that cannot be.
std::optional<Scope> loop_tree_of(const Context& context, const std::vector<Nest>& nests);

}  // namespace opwright::gpu
