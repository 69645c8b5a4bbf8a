#pragma once

#include <optional>

#include "cpu/loops/lower_nest.h"

namespace opwright::loops {

/// What a load reaches within a box, seen as a matrix in the tensor's own memory.
struct View {
  /// Whether each group of loops walks the tensor in even steps, the adjacent one in steps of 1.
  Expr is_matrix;
  Expr address;
  /// Of the outer group, in elements.
  Expr stride;
};

/// `load` stands within `loops`, all of which are in `box`. It has a view if it is affine in them,
/// and proved to be inside its tensor.
std::optional<View> view_of(const Memory& memory, const Expr& load, const Loops& loops,
                            const Box& box, const Loops& outer, const Loops& adjacent);

}  // namespace opwright::loops
