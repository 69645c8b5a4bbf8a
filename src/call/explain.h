#pragma once

#include <optional>
#include <vector>

#include "call/operator.h"
#include "ir/program.h"

namespace opwright {

/// The prepared programs that `Operator::explain` tells of: the forward one, and with a request the
/// backward one.
std::vector<Program> explained_programs(const Operator& op, const Arguments& arguments,
                                        const std::optional<GradientRequest>& request);

}  // namespace opwright
