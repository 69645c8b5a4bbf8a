#pragma once

#include <optional>

#include "stablehlo/nest.h"

namespace opwright::stablehlo {

/// The sum of an update's value over the loops that its index ignores, as a `dot_general`. Nothing,
/// unless the value is a product whose two sides each ignore a loop of the other.
std::optional<Field> as_dot(Nest& nest, const Update& update);

/// `tensor` with an update added as a `convolution`, if it is one:
///
///     y[n, p, k] += x[n, s * p + d * r, c] * w[r, c, k]      and so both of its adjoints:
///     dw[r, c, k] += x[n, s * p + d * r, c] * dy[n, p, k]
///     dx[n, s * p + d * r, c] += dy[n, p, k] * w[r, c, k]
///
/// Unless `at_any_width`, one without output features of its own is left to slices, which fuse.
std::optional<Value> as_convolution(Nest& nest, const Value& tensor, const Update& update,
                                    bool at_any_width);

/// The indices of an update and of its loads that add several loops' variables and are no Stride.
Exprs windows_in(const Nest& nest, const Update& update);

}  // namespace opwright::stablehlo
