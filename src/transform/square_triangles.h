#pragma once

#include "ir/program.h"

namespace opwright {

/// Gives a triangular loop the range of its bounding box, and a guard.
///
///     for i in range(T), j in range(i + 1): ...   ->   for i, j in grid(T, T): if j < i + 1: ...
///
/// What is computed within it then has a shape, and can be a stage or a matrix product, just as if
/// the source had masked a whole array. Back ends skip what the guard rules out. It applies only
/// where some iteration fills the box, so the box is a fixed multiple of the loops at the most. The
/// order of the iterations stays the same.
Program square_triangles(Program program);

}  // namespace opwright
