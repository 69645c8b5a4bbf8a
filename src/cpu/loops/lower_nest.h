#pragma once

#include <algorithm>

#include "cpu/loops/memory.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// A part of some loops' ranges, in lowered expressions. Loops that it lacks run whole.
using Box = Loops;

/// The part of `loop` that is in `box`: the box's first entry for it, if it has one.
inline Loop within(const Box& box, const Loop& loop) {
  const auto part = std::ranges::find(box, loop.variable, &Loop::variable);
  return part == box.end() ? loop : *part;
}

/// The statements that run the part of a nest within `box`.
///
/// A reduction over the innermost loops stays in registers. A guard is tested as far out as it can
/// be, and one that bounds a loop's variable shortens the loop instead, so that a window's padding
/// costs nothing.
Block lower_nest(const VectorNest& plan, Memory memory, const Box& box, const Target& target);

}  // namespace opwright::loops
