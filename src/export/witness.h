#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// Values of the symbols under which all the conditions hold, found by mending `start` one symbol
/// at a time. It prefers small positive values. The search is bounded, and may miss some.
std::optional<std::vector<Scalar>> find_witness(const std::vector<Symbol>& symbols,
                                                const Exprs& conditions, std::vector<Scalar> start);

}  // namespace opwright
