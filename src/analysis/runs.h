#pragma once

#include <optional>

#include "analysis/facts.h"

namespace opwright {

/// A quotient `(slope * v + offset) // divisor` that rises with a loop's variable `v`, and so is
/// constant over runs of that loop.
class Runs {
 public:
  /// `e` is a FloorDiv or a Mod, whose quotient is meant.
  static std::optional<Runs> of(const Facts& facts, const Expr& e, const Loop& loop);

  /// The loop over the values that the quotient takes.
  const Loop& quotients() const { return quotients_; }
  /// The original loop, limited to the run of one quotient.
  const Loop& run() const { return run_; }
  /// Rewrites the quotient, and the remainder that goes with it, without a division.
  Expr eliminate(const Expr& e) const;

 private:
  Expr numerator_;
  Expr divisor_;
  Loop quotients_;
  Loop run_;
};

}  // namespace opwright
