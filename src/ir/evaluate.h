#pragma once

#include <span>

#include "ir/program.h"

namespace opwright {

ExprMap<Scalar> bind_symbols(const std::vector<Symbol>& symbols, std::span<const Scalar> values);

/// The value of an expression that reads no tensor. `known` has its variables, and gains the values
/// of its parts.
Scalar evaluate(const Expr& e, ExprMap<Scalar>& known);

/// The same for the size of an array, which is not negative. Throws a memory error if it has
/// wrapped.
std::int64_t evaluate_size(const Expr& size, ExprMap<Scalar>& known);

using Shapes = std::vector<std::vector<std::int64_t>>;

/// What `shapes_of` gives for a size that only a run can tell.
inline constexpr std::int64_t kSizeFromData = -1;
/// The sizes of some of a program's tensors, for these values of its symbols.
Shapes shapes_of(const Program& program, std::span<const TensorId> tensors,
                 std::span<const Scalar> symbols);

/// The error that `check` raises when its details have these values.
Error error_of(const Check& check, std::span<const Scalar> details);

}  // namespace opwright
