#pragma once

#include <optional>

#include "portable/nest.h"

namespace opwright::portable {

/// The sum of an update's value over the loops that its index ignores, as a `dot_general`. Nothing,
/// unless its factors and conditions make two sides that each ignore a loop of the other.
///
/// A plain product of two factors assumes nothing, and only changes the order of the terms. Any
/// other sets `Emission::is_regrouped`, as it assumes that:
///  - what meets a skipped term's zero, or a zero cotangent, is neither infinite nor NaN;
///  - no partial product or reciprocal overflows or underflows. Each rounds in its own way.
///
/// An element whose terms are all skipped is zero, whatever the factors outside the sum are.
std::optional<Field> as_dot(Nest& nest, const Update& update);

}  // namespace opwright::portable
