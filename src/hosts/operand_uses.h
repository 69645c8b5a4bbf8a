#pragma once

#include <span>
#include <vector>

#include "analysis/independent_axes.h"
#include "hosts/bound_op.h"

namespace opwright {

/// How an op uses one of its tensors: what a host must know to pass on a mask or to lower
/// precision.
struct OperandUse {
  /// For each result. It is empty for a run-time scalar.
  std::vector<IndependentAxes> independent_axes;
  /// See `index_sources`.
  bool reaches_index = false;
};

/// An entry for each operand. It compiles nothing. Where the op's text branches on a size that is
/// unknown, the answer is that for an ordinary size which passes the op's checks.
std::vector<OperandUse> operand_uses(const BoundOp& op, std::span<const TensorType> operands);

}  // namespace opwright
