#pragma once

#include <string>

#include "ir/program.h"

namespace opwright {

/// The indices of all the loads under `roots`, one load after another.
Exprs indices_read(const Exprs& roots);

/// The loops in the order of the axes that `index` uses them for, and then the others. As the axes
/// of a temporary, they make it independent of the order in which the source has its loops.
Loops in_order_of(const Exprs& index, Loops loops);

/// Appends a pointwise stage for `value` over `loops`, which are rectangular, and gives its load.
Expr materialise(Program& program, std::string name, const Loops& loops, const Expr& value,
                 const Span& span);

/// The same for a stage that also combines `update`'s value over `inner`.
Expr materialise(Program& program, std::string name, const Loops& loops, Combine combine,
                 const Loops& inner, Update update, const Span& span);

/// Declares a tensor of the updates' type, and gives the stage that starts it from the identity.
Compute reduction_stage(Program& program, std::string name, const Exprs& shape, Combine combine,
                        Loops loops, std::vector<Update> updates, const Span& span);

/// Appends a stage that makes `update` ahead of `stage`, which then starts from its result.
TensorId update_first(Program& program, Compute& stage, Loops loops, Update update);

}  // namespace opwright
