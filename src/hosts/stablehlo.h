#pragma once

#include <span>

#include "hosts/bound_op.h"
#include "stablehlo/emit.h"

namespace opwright {

/// A StableHLO module whose `main` takes the op's operands and gives its results.
///
/// The module serves every value of an unknown size from 1 up, if the op's checks allow it. An int
/// scalar that decides a shape needs a known value, or else the shape `(kUnknownSize, 0)`: the
/// operand's first size then stands for it. Throws a compile error for what cannot be lowered.
stablehlo::Module to_stablehlo(const BoundOp& op, std::span<const TensorType> operands,
                               const stablehlo::Options& options = {});

}  // namespace opwright
