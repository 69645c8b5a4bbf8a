#pragma once

#include <optional>

#include "gpu/schedule/schedule.h"

/// Where a grid has too few blocks to fill the device, several programs share each: its *parts*.
namespace opwright::gpu {

/// Splits a long reduction with few results, and gives the nest that merges its parts:
///
///     y[c] = sum(x[i, c] for i)   ->   t[part, c] = sum(x[i, c] for the part's blocks of i)
///                                      y[c] = sum(t[part, c] for part)
///
/// The merge is light, so each program that reads `y` can repeat it, and it takes no launch of its
/// own. The number of parts follows from the sizes, so the bits do too. `alone` is the nest's
/// group.
std::optional<Nest> split_reduction(Context& context, const Group& alone, Nest& nest);

/// Chooses which scopes of a tiled group its parts share. Fails if they would repeat heavy work.
bool spread_scopes(const Context& context, Group& group);

/// Whether the group fills the device, or has too little work for that to matter.
bool is_parallel_enough(const Context& context, const Group& group);

}  // namespace opwright::gpu
