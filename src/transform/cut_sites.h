#pragma once

#include <vector>

#include "ir/sites.h"

namespace opwright {

/// One side of a product: a pointwise stage whose axes are the batch, and then the *free* ones (the
/// rows or the columns) and the inner ones in either order.
struct MatrixOperand {
  TensorId tensor = -1;
  std::size_t first_free = 0;
  std::size_t free_axes = 0;
};

/// `result` has the axes of the batch, the rows and the columns.
struct CutProduct {
  MatrixOperand left;
  MatrixOperand right;
  std::size_t batch_axes = 0;
  TensorId result = -1;
  bool is_derivative = false;
  Span span;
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
