#pragma once

#include "analysis/product.h"
#include "cpu/schedule/vector_axis.h"

namespace opwright {

/// Plans the matrix product that `nest` is. It chooses which loop of each group has unit stride in
/// the tiles, and which operand gives the rows, so that packing and the epilogue move whole
/// vectors. `runs` is as for `Vectoriser::weigh`.
TiledProduct tile_product(StoragePlanner& storage, Vectoriser& vectoriser, const Nest& nest,
                          const MatrixProduct& product, double runs);

}  // namespace opwright
