#pragma once

#include <optional>

#include "portable/nest.h"

namespace opwright::portable {

/// `tensor` with an update added as a `convolution`, if it is one:
///
///     y[n, p, k] += x[n, s * p + d * r, c] * w[r, c, k]      and so both of its adjoints:
///     dw[r, c, k] += x[n, s * p + d * r, c] * dy[n, p, k]
///     dx[n, s * p + d * r, c] += dy[n, p, k] * w[r, c, k]
///
/// Unless `at_any_width`, one without output features of its own is left to slices, which fuse.
///
/// It sets `Emission::is_regrouped`, and assumes what `as_dot` does. Besides, XLA may or may not
/// multiply the zeros of padding, of a dilation's gaps and of other groups. So it assumes that both
/// operands are finite: only then is a tap that an `if` skips the same as one that `.get` fills.
std::optional<Value> as_convolution(Nest& nest, const Value& tensor, const Update& update,
                                    bool at_any_width);

}  // namespace opwright::portable
