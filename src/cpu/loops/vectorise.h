#pragma once

#include "cpu/loops/statement.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// Runs a loop's iterations in the lanes of vectors: `unroll` vectors at a time while that many
/// remain, and then single ones, the last under a mask. No bounds or If in it may use its variable.
Block vectorise(const For& loop, const VectorNest& plan, const Target& target);

}  // namespace opwright::loops
