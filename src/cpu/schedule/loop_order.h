#pragma once

#include "cpu/schedule/nest.h"

namespace opwright {

/// Loop interchange. Orders loops by how far a step of each moves through memory, whatever order
/// they were written in. Those that only feed a reduction go inside the others, so that it stays in
/// registers, and `vector_axis` goes last among its kind. Colliding assignments keep their order.
Nest order_loops(const Program& program, Nest nest, const Expr& vector_axis);

}  // namespace opwright
