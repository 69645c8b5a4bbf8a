#pragma once

#include <span>

#include "hosts/bound_op.h"
#include "portable/lower.h"

namespace opwright {

/// A graph of whole-tensor ops that takes the op's operands and gives its results.
///
/// It serves the values of the unknown sizes and scalars that meet its conditions. `examples` are
/// the operands' types in a real call, whose errors this then throws. Without them it looks for
/// sizes that pass the op's checks. Throws a compile error for what cannot be lowered.
portable::Graph decompose(const BoundOp& op, std::span<const TensorType> operands,
                          const portable::Target& target, const portable::Options& options = {},
                          std::span<const TensorType> examples = {});

/// For an adjoint with sparse gradients: the three programs of `autodiff/row_sparse.h`. Each takes
/// the op's operands, its further symbols as ints, and its further inputs. No count may be zero.
std::vector<portable::Graph> decompose_sparse(const BoundOp& op,
                                              std::span<const TensorType> operands,
                                              const portable::Target& target,
                                              const portable::Options& options,
                                              std::span<const TensorType> examples);

}  // namespace opwright
