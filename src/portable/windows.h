#pragma once

#include "portable/nest.h"

namespace opwright::portable {

/// The indices of an update and of its loads that add several loops' variables and are no Stride,
/// such as `2 * p + r`.
Exprs windows_in(const Nest& nest, const Update& update);

/// Those, and the same sums within an index that wraps, clamps or divides them: `(p + r) % H`.
Exprs windows_within(const Nest& nest, const Update& update);

}  // namespace opwright::portable
