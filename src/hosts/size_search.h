#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// What an unknown size is taken to be at first: not 0 or 1, and with many divisors.
inline constexpr std::int64_t kExampleSize = 24;

/// Values of the symbols under which all the conditions hold, found by changing those of `start`
/// that are `free`. It avoids sizes that are empty or enormous, and 1, which may broadcast. The
/// search is bounded, so it may miss a solution.
std::optional<std::vector<Scalar>> find_sizes(const std::vector<Symbol>& symbols, const Exprs& free,
                                              const Exprs& conditions,
                                              const std::vector<Scalar>& start);

}  // namespace opwright
