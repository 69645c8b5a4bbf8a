#pragma once

#include <optional>

#include "hooks/report.h"
#include "ir/program.h"

namespace opwright {

/// One side of a product: a pointwise stage whose axes are the batch, and then the *free* ones (the
/// rows or the columns) and the inner ones in either order.
struct MatrixOperand {
  TensorId tensor = -1;
  std::size_t batch_axes = 0;
  std::size_t free_axes = 0;
  std::size_t inner_axes = 0;
  bool starts_free = true;
  /// A pointwise stage with the same axes, which is false where the sum skips an element's terms.
  std::optional<TensorId> mask;
  /// Whether it skips those of each zero too, as a `Scale` does.
  bool skips_zeros = false;
  /// Whether it is the source's own factor on this side, and not a tangent or a cotangent.
  bool is_primal = false;

  std::size_t first_free() const { return batch_axes + (starts_free ? 0 : inner_axes); }
  std::size_t first_inner() const { return batch_axes + (starts_free ? free_axes : 0); }
};

/// The callee of a whole product. Its one result has the axes of the batch, the rows and the
/// columns.
struct MatrixCall : Callee {
  MatrixOperand left;
  MatrixOperand right;
  /// All but the sizes.
  Report::Product entry;
};

/// Makes each marked product, and each product of its derivatives, an `Extern` stage.
///
///     if marker and mask[p, r]:                   a[p, r] = left[p, r]
///         y[p, k] += left[p, r] * right[r, k]  -> b[r, k] = right[r, k]
///                                                 t = extern matmul(a, b, mask)
///                                                 y[p, k] += t[p, k]
///
/// The marker of a product that cannot be replaced becomes a call too, which raises the error or
/// reports the product. So that happens just where the sum runs.
Program extern_products(Program program);

}  // namespace opwright
