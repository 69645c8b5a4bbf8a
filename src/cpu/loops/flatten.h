#pragma once

#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// Lets the vector loop run on through the loops just outside it, where every access is as adjacent
/// across them as along it. Short rows then fill whole vectors.
///
///     for i in range(a, b): for j in range(W): y[i * W + j]   ->   for j in range((b - a) * W):
///     y[a * W + j]
///
/// `nest` has reads for loads, offsets for indices, and the bounds of its box; `whole` has the
/// bounds of the full loops. Only bounds change, and only if the box turns out to have whole rows.
void flatten_rows(Nest& nest, const Loops& whole, const VectorNest& plan);

}  // namespace opwright::loops
