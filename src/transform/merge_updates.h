#pragma once

#include "ir/program.h"

namespace opwright {

/// Joins the sums that follow each other on a chain, so that they share a nest and whatever their
/// terms have in common. Differentiation leaves one for each use of a value.
///
///     d_2[b, step] += u;  d_3[b, step] += v   ->   d_3[b, step] += u + v
///
/// A sum that starts as a constant, and gets one term for each element, becomes an assignment.
Program merge_updates(Program program);

}  // namespace opwright
