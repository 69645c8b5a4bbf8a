#pragma once

#include <optional>

#include "gpu/schedule/nest.h"

namespace opwright::gpu {

/// Whether a side of a matrix product is long enough for tensor cores.
bool is_wide(const Context& context, const Loops& side);

/// The stage's sum as a product on tensor cores, if it is one at the call's sizes.
std::optional<Product> product_of(const Context& context, const Compute& stage);

/// A gather's product as a call of the host's library, if it is large and its operands and result
/// are plain matrices.
std::optional<LibraryProduct> as_library_product(const Context& context, const Compute& stage,
                                                 const Nest& nest);

}  // namespace opwright::gpu
