#pragma once

#include "cpu/loops/memory.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// For each access `table[ids[j], lanes]` of a nest, a Prefetch of the row some values of `j`
/// ahead. No processor can predict such addresses. They belong in the innermost loop.
Block prefetch_rows(const VectorNest& plan, const Memory& memory);

/// For each tensor that a nest walks through, a Prefetch some way ahead of its leading access. A
/// processor's own prefetcher falls behind when the body is long, or reads several rows at once.
/// They belong outside `window`, the short innermost loops.
Block prefetch_streams(const VectorNest& plan, const Memory& memory, const Loops& window);

/// Whether `block` has a Prefetch that is less than `bytes` away from `next`.
bool is_covered(const Block& block, const Prefetch& next, std::int64_t bytes);

}  // namespace opwright::loops
