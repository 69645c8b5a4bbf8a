#pragma once

#include "cpu/schedule/schedule.h"

namespace opwright {

/// The loop along which `load` is adjacent in memory, if it is scattered along `axis` and the nest
/// is plain enough to read it in squares.
const Loop* square_side(const Program& program, const Nest& nest, const Expr& load,
                        const Expr& axis);

/// Decides how many results a nest with a vector axis keeps in registers at once: how many vectors
/// an iteration takes, and which outer loop's iterations run side by side to share a load.
///
///     for p: for c: for r: y[p, c] += x[p + r, c] * w[r, c]      (p shares w[r, c], and most of x)
void block_registers(VectorNest& plan, const Program& program, double body_cost,
                     const Target& target);

}  // namespace opwright
