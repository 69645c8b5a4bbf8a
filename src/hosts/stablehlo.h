#pragma once

#include <span>
#include <string>

#include "hosts/bound_op.h"

namespace opwright {

/// What a host asks of a module's results.
struct StableHloOptions {
  /// Each int64 result is given as an int32, with a check that it fits.
  bool narrows_integers = false;
  /// If any check is on data, a last result of rank 0 says whether one has failed.
  bool reports_failure = false;
};

struct StableHloModule {
  std::string text;
  /// Whether it has the result that `StableHloOptions::reports_failure` asks for.
  bool reports_failure = false;
};

/// A StableHLO module whose `main` takes the op's operands and gives its results.
///
/// The module serves every value of an unknown size from 1 up, if the op's checks allow it. An int
/// scalar that decides a shape needs a known value, or else the shape `(kUnknownSize, 0)`: the
/// operand's first size then stands for it. Throws a compile error for what cannot be lowered.
StableHloModule to_stablehlo(const BoundOp& op, std::span<const TensorType> operands,
                             const StableHloOptions& options = {});

}  // namespace opwright
