#pragma once

#include "gpu/schedule/nest.h"

/// The parts of lowering that serve a stage within a scan as they serve any other.
namespace opwright::gpu {

bool has_atomics(DType dtype);

/// Starts each static loop at zero. A loop of the index that is empty unless a condition holds
/// always runs, under that guard, so that it can be part of the grid.
Compute regularised(const Context& context, Compute stage);

/// A nest that stores `value` at each element. `axes` stand for its index.
Nest pointwise_nest(const Program& program, TensorId tensor, const Exprs& axes, const Expr& value,
                    const Span& span);
/// The stage's updates as atomics. The loops that no index needs are reduced first, and updates
/// with one index are joined.
Nest nest_of_updates(const Compute& stage);
/// The stage's updates as stores, whether or not they collide.
Nest nest_of_assignments(const Compute& stage);
/// Sorts by counting the keys that come before each.
Nest ranking_nest(const Program& program, const Sort& sort);

/// Whether no two of the nest's writes, in any iterations, name one element.
bool is_exclusive(const Program& program, const Nest& nest);
/// Whether the writes of an exclusive nest name every element.
bool covers(const Context& context, const Nest& nest);
/// Makes the writes of such a nest plain stores, which take in the stage's `init`.
Nest with_starts(const Program& program, const Compute& stage, Nest nest);

}  // namespace opwright::gpu
