#pragma once

#include "schedule/schedule.h"

namespace opwright {

/// Decides how many results a nest with a vector axis keeps in registers at once: how many vectors
/// an iteration takes, and which outer loop's iterations run side by side to share a load.
///
///     for p: for c: for r: y[p, c] += x[p + r, c] * w[r, c]      (p shares w[r, c], and most of x)
void block_registers(VectorNest& plan, const Facts& facts, double body_cost, const Target& target);

}  // namespace opwright
