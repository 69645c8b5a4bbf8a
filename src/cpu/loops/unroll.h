#pragma once

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// The body of an innermost loop, once for each of its `count` iterations.
Block unroll(const For& loop, std::int64_t count);

/// Runs `count` iterations side by side, within one copy of the loops inside, so that they share
/// what they read. They must write apart, and no bounds or If in the body may use the variable.
Block jam(const For& loop, std::int64_t count);

/// The same around a vectorised innermost loop, for as many iterations as it has lanes. A read that
/// is adjacent along this loop, and not along the lanes, is made as a square and transposed.
Block jam_in_squares(const For& loop, int lanes);

}  // namespace opwright::loops
