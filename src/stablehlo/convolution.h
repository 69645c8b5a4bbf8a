#pragma once

#include <optional>

#include "stablehlo/nest.h"

namespace opwright::stablehlo {

/// `tensor` with an update added as a `convolution`, if it is one:
///
///     y[n, p, k] += x[n, s * p + d * r, c] * w[r, c, k]      and so both of its adjoints:
///     dw[r, c, k] += x[n, s * p + d * r, c] * dy[n, p, k]
///     dx[n, s * p + d * r, c] += dy[n, p, k] * w[r, c, k]
///
/// Unless `at_any_width`, one without output features of its own is left to slices, which fuse.
std::optional<Value> as_convolution(Nest& nest, const Value& tensor, const Update& update,
                                    bool at_any_width);

}  // namespace opwright::stablehlo
