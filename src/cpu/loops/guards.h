#pragma once

#include "cpu/loops/memory.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// The nest with reads for loads. Each write's index becomes its offset, and then the condition
/// under which that is in its tensor. Comparisons of indices become Inside, the one form that later
/// steps make cheap. `facts` hold within the nest.
Nest lower_accesses(const Nest& nest, const Memory& memory, const Facts& facts);

/// How many of the loops must be open for `e` to be evaluated.
std::size_t level_in(const Loops& loops, const Expr& e);

/// Takes out of a lowered nest's guards the terms that they all share. One that bounds a loop's
/// variable shortens the loop. The others are given back, by the level at which to test them, which
/// is no less than `floor`.
Exprs hoist_guards(Nest& nest, const VectorNest& plan, const Facts& facts, std::size_t floor);

}  // namespace opwright::loops
