#pragma once

#include "elaborate/arrays.h"

/// Privatisation. If each iteration of a loop begins by overwriting all of an array, that array
/// carries nothing, and each iteration may have one of its own:
///
///     row = zeros(n)                         for b in range(B):
///     for b in range(B):              ->         row = x[b].copy()
///         row[:] = x[b]; ...                     ...
namespace opwright::elaboration {

/// Makes the array private, if the plan has it and this assignment is such a beginning.
void privatise_if_overwritten(Builder& builder, const View& view);

/// Whether it only seems to be the iteration's own: in Python, the next one stores to it.
bool is_private(const Builder& builder, const std::shared_ptr<Buffer>& buffer);
/// For the innermost loop, which is about to close: gives the arrays that are private to it what
/// its last iteration left in them.
void share_private_arrays(Builder& builder);

}  // namespace opwright::elaboration
