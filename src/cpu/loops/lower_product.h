#pragma once

#include "cpu/loops/runtime_calls.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// The statements of a matrix product. For each tile of the result, a task computes tiles of both
/// operands into its scratch memory, multiplies them in registers, and writes the sums out. So an
/// operand never exists whole, whatever expression it is.
Block lower_product(const TiledProduct& product, const Context& context);

}  // namespace opwright::loops
