#pragma once

#include <optional>
#include <vector>

#include "ir/sites.h"

namespace opwright {

/// One side of a product: a pointwise stage whose axes are the batch, and then the *free* ones (the
/// rows or the columns) and the inner ones in either order.
struct MatrixOperand {
  TensorId tensor = -1;
  std::size_t first_free = 0;
  std::size_t free_axes = 0;
  /// A pointwise stage with the same axes, which is false where the sum skips an element's terms.
  std::optional<TensorId> mask;
  /// Whether it skips those of each zero too, as a `Scale` does.
  bool skips_zeros = false;
};

/// `result` has the axes of the batch, the rows and the columns.
struct CutProduct {
  MatrixOperand left;
  MatrixOperand right;
  std::size_t batch_axes = 0;
  TensorId result = -1;
  bool is_derivative = false;
  Span span;

  /// Both sides, and their masks.
  std::vector<TensorId> operands() const;
};

struct CutCall {
  CallSite site;
  /// For each result, the tensor that has the op's own value; or -1 if it is not to be computed.
  std::vector<TensorId> fallbacks;
};

/// A program in which the tensors that hooks compute have no stages.
struct Cut {
  Program program;
  std::vector<CutProduct> products;
  std::vector<CutCall> calls;
  /// The products that could not be cut out. The markers of these alone are still read.
  std::vector<ProductSite> obstacles;
};

/// Takes the products and calls out of a program with sites, after any differentiation.
Cut cut_sites(Program program);

/// Gives a call back to the op's own text.
Cut decline(Cut cut, std::size_t call);

}  // namespace opwright
