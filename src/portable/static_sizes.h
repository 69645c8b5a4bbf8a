#pragma once

#include "ir/program.h"
#include "portable/target.h"

namespace opwright::portable {

/// Gives every tensor a shape in terms of `sizes`, or throws a compile error.
///
/// With scans, a size may vary with the step or come from data, as that of a history does. The
/// first of these that applies serves it:
///
///  1. A proved bound. The tensor is padded to it with zeros, which no load can tell from its edge.
///  2. The axis that its loop indexes directly, where indices are checked.
///  3. For a history, a window: see `portable/recompute.h`.
///  4. An axis that its loop indexes at any offset, or the target's capacity.
///
/// If any takes the second or the fourth, one more check, the last, says that it has not served.
Program with_static_sizes(Program program, const Exprs& sizes, const Target& target);

}  // namespace opwright::portable
