#pragma once

#include <optional>

#include "analysis/contraction.h"
#include "ir/program.h"

namespace opwright {

/// A contraction that is worth running in tiles.
struct MatrixProduct : Contraction {
  /// Whether a zero in one operand may stand for a term that the stage skips. Multiplying it by an
  /// infinity or a NaN in the other would then be wrong.
  bool skips_terms = false;
  /// Whether the stage multiplies the factors in another grouping than `left * right`. This one may
  /// then overflow or underflow where that does not, or apply `outer` to a sum of no terms.
  bool regroups = false;
};

/// The policy for tiles: of the contractions that use each element of both operands several times,
/// the one that does so most, and the source's own grouping at a tie.
std::optional<MatrixProduct> match_product(const Program& program, const Compute& stage);

}  // namespace opwright
