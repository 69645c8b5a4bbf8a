#pragma once

#include <cstdint>
#include <functional>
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

/// Makes a call, and gives its results.
using RunExtern =
    std::function<std::vector<Array>(const Extern& call, std::vector<Array> operands)>;

/// Runs a program by the plain meaning of the IR, and throws if a check fails. It is the oracle for
/// every pass. `symbols` and `inputs` match the program's; inputs may have any strides. Without
/// `run_extern`, each `Extern` takes its fallbacks.
Interpretation interpret(const Program& program, std::span<const Scalar> symbols,
                         std::span<const Array> inputs, const RunExtern& run_extern = {});

/// The value of an expression that reads no tensor, given its variables among `known`.
Scalar interpret(const Expr& e, const ExprMap<Scalar>& known);

}  // namespace opwright
