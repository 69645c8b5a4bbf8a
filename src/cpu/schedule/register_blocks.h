#pragma once

#include "cpu/schedule/schedule.h"

namespace opwright {

/// The loop along which `load` is adjacent in memory, if it is scattered along `axis` and the nest
/// is plain enough to read it in square blocks and transpose those.
const Loop* transposable_loop(const Program& program, const Nest& nest, const Expr& load,
                              const Expr& axis);

/// Register blocking, for a nest with a vector axis: how many vectors an iteration takes, and which
/// outer loop is unrolled and jammed so that its iterations share a load.
///
///     for p: for c: for r: y[p, c] += x[p + r, c] * w[r, c]      (p shares w[r, c], and most of x)
void block_registers(VectorNest& plan, const Program& program, double body_cost,
                     const Target& target);

}  // namespace opwright
