#pragma once

#include <vector>

#include "analysis/is_derivative.h"
#include "portable/failures.h"
#include "portable/nest.h"
#include "portable/rectangular.h"

namespace opwright::portable {

/// The passes between a program or a scan's body, with static sizes and no checks, and `Tensors`.
Rectangular ready_to_write(Program program, const Exprs& sizes, const Target& target);

/// Writes each tensor of a program, or of a scan's body, when it is first needed.
struct Tensors {
  Emission& emission;
  Rectangular& source;
  const Samples& samples;
  const std::vector<Failure>& failures;
  IsDerivative is_derivative{source.program};

  Value written(TensorId id);
  /// They come first, as each may stop the loops of what follows.
  void write_failures();
  /// Whether the sample that `expressions` are at within `loops` has failed a check that is written
  /// already, or the one whose tensor is `own`. Its bounds may then be wild.
  Expr is_futile(const Loops& loops, const Exprs& expressions, TensorId own = -1) const;

 private:
  Value computed(const Compute& stage);
  bool is_counted(TensorId id) const;
  Value with_detour(const Value& usual, const Detour& detour);
};

}  // namespace opwright::portable
