#pragma once

#include <optional>

#include "cpu/loops/runtime_calls.h"
#include "cpu/schedule/nest.h"

/// A float32 sum that is kept in memory, as a scatter's is, has an error that grows with its
/// length, and only the data says which elements get many terms. So about one store in 256 is
/// followed by a *spill*: if the element has grown large, its value moves to a float64 in a table,
/// and it starts again from zero. The table is added back at the end. A hash of the loops'
/// variables picks the stores, so the bits do not depend on the threads, and no period in the data
/// escapes it.
namespace opwright::loops {

/// Whether one element may get more terms from `write` than a float32 sums well.
bool may_grow(const Program& program, const Nest& nest, const Write& write);

/// Appends the making of a table, and gives it.
Expr open_spills(Block& block, const Context& context);
/// Appends what adds the table back, and frees it.
void settle_spills(Block& block, const Context& context, const Expr& table);

/// The spill that follows `store`, if its buffer has a table. `counters` tell apart the stores to
/// one element.
std::optional<Spill> spill_after(Store store, const Buffer& buffer, Exprs counters);

}  // namespace opwright::loops
