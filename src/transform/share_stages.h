#pragma once

#include "ir/program.h"

namespace opwright {

/// Computes once what two stages both compute, as when an op takes the same mean twice.
Program share_stages(Program program);

}  // namespace opwright
