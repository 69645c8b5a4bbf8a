#pragma once

#include "ir/program.h"

namespace opwright {

/// Puts a pointwise stage's expression in place of its loads, where that repeats little work. An
/// operand of a matrix product counts as computed once, since it is packed.
Program inline_stages(Program program);

}  // namespace opwright
