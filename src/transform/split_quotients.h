#pragma once

#include <functional>

#include "ir/specialisation.h"

namespace opwright {

/// How many blocks of `size` iterations make up `loop` exactly; or null, if it is not to be split
/// for `quotient`, a FloorDiv or a Mod.
using BlockCount = std::function<Expr(const Loop& loop, const Expr& quotient, const Expr& size)>;

/// Strip-mines each loop that a quotient is constant over blocks of, so that the quotient becomes a
/// loop's variable. Returns whether it split any.
///
///     for k, c: y[k] += w[k, c] * x[k // D, c]
///         ->   for g, d, c: y[g * D + d] += w[g * D + d, c] * x[g, c]
///
/// A load that a block shares then ignores a loop, which is how contractions and unroll-and-jam
/// find their reuse. The iterations and their order stay the very same.
bool split_quotients(const Program& program, Compute& stage, const BlockCount& count_of);

/// Does so for sums over channels that are in groups, and over fields that are packed into wider
/// elements. It asks whether the groups divide the channels.
Program split_groups(Program program, Specialisation& sizes);

}  // namespace opwright
