#pragma once

#include <optional>

#include "gpu/schedule/locality.h"

namespace opwright::gpu {

/// Whether a side of a matrix product is long enough for tensor cores.
bool is_wide(const Context& context, const Loops& side);

/// The stage's sum as a product on tensor cores, if it is one at the call's sizes.
std::optional<Product> product_of(const Context& context, const Compute& stage);

/// The least side of a block that tensor cores take.
constexpr int kLeastSide = 16;

/// The largest block of a product that a program takes at once, and what it does so with.
struct ProductTile {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int warps = 4;
  int stages = 2;
};

/// `epilogue` is a guess at the registers that each element of the sums needs when it is used.
ProductTile choose_product_tile(const Context& context, const Nest& nest, const Locality& locality,
                                int epilogue);

/// A gather's product as a call of the host's library, if it is large and its operands and result
/// are plain matrices.
std::optional<LibraryProduct> as_library_product(const Context& context, const Compute& stage,
                                                 const Nest& nest);

}  // namespace opwright::gpu
