#pragma once

#include "ir/program.h"

namespace opwright {

/// Removes the carries that never change, and the copies that end a step. Each would cost a pass
/// over its whole tensor in every step.
///
///     scan: a_2 = a; b_2 = ...; b_3 = b_2   ->   `a` is read from outside, and `b_2` is carried
///
/// It also turns a maximum or a minimum on a chain into an assignment, so that its derivative needs
/// no record of winners as large as the carry:
///
///     for k: v[step, s] max= e(k)   ->   v[step, s] = max(v[step, s], max(e(k) for k))
Program tidy_carries(Program program);

}  // namespace opwright
