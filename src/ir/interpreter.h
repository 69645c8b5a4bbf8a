#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/program.h"
#include "support/array.h"

namespace opwright {

struct Interpretation {
  std::vector<Array> results;
  /// The float operations done. A value is computed once for the loops that it depends on.
  std::int64_t arithmetic = 0;
};

/// Runs a program by the plain meaning of the IR, and throws if a check fails. It is the oracle for
/// every pass. `symbols` and `inputs` match the program's; inputs may have any strides.
Interpretation interpret(const Program& program, std::span<const Scalar> symbols,
                         std::span<const Array> inputs);

/// The value of an expression that reads no tensor, given its variables among `known`.
Scalar interpret(const Expr& e, const ExprMap<Scalar>& known);

}  // namespace opwright
