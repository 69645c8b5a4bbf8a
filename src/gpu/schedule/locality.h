#pragma once

#include <span>

#include "gpu/schedule/nest.h"

namespace opwright::gpu {

/// How the loops of some nests walk through memory. It serves only to compare costs.
class Locality {
 public:
  Locality(const Program& program, std::span<const Nest> nests);

  /// Higher the shorter a loop's steps are, in the larger accesses.
  double score(const Loop& loop) const;
  /// By score, with the loop that should run along the lanes last.
  Loops sorted(Loops loops) const;
  /// Whether some large access steps through `loop` an element at a time.
  bool is_dense(const Loop& loop) const;
  /// Whether every access that uses either loop takes the two as one longer loop.
  bool continues(const Loop& outer, const Loop& inner) const;
  /// The variables from which addresses are computed at some cost, where `loop` is among them.
  Exprs sampled_with(const Loop& loop) const;
  /// How many accesses use some of `a`, and some of `b` too.
  int count_using(const Exprs& a, const Exprs& b) const;

 private:
  struct Access {
    Expr load;
    /// A guess at the elements that it touches.
    double weight = 1;
  };

  /// A guess, in elements. Infinite unless the access moves with the loop in regular steps.
  double step_of(const Expr& load, const Loop& loop) const;

  const Program& program_;
  Loops loops_;
  std::vector<Access> accesses_;
  double heaviest_ = 0;
  mutable ExprMap<double> scores_;
};

}  // namespace opwright::gpu
