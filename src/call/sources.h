#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "call/invocation.h"

namespace opwright {

/// The inputs to differentiate by: those of `parameters`, which must be float tensors, or else all
/// that are. `owners` gives each input's parameter.
std::vector<TensorId> choose_sources(const Signature& signature, const Program& program,
                                     std::span<const int> owners,
                                     const std::optional<std::vector<int>>& parameters);

/// Checks that a tangent or a cotangent is a float array of the right shape.
void check_derivative(const Array& array, std::span<const std::int64_t> shape,
                      std::string_view what, const Span& span);

}  // namespace opwright
