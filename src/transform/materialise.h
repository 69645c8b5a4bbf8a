#pragma once

#include <string>

#include "ir/program.h"

namespace opwright {

/// Appends a pointwise stage for `value` over `loops`, which are rectangular, and gives its load.
Expr materialise(Program& program, std::string name, const Loops& loops, const Expr& value,
                 const Span& span);

/// The same for a stage that also combines `update`'s value over `inner`.
Expr materialise(Program& program, std::string name, const Loops& loops, Combine combine,
                 const Loops& inner, Update update, const Span& span);

}  // namespace opwright
