#pragma once

#include <map>

#include "cpu/schedule/layouts.h"
#include "cpu/schedule/schedule.h"

namespace opwright {

/// One way to vectorise a nest.
struct VectorChoice {
  /// Null for none.
  Expr axis;
  /// Of the whole nest, at likely sizes. Infinite if the choice would be wrong.
  double cost = 0;
  /// Of one vector's share of the body.
  double body_cost = 0;
  /// The tensors that should have another axis innermost, and that axis.
  std::map<TensorId, int> transposed;
};

/// Weighs and applies ways to vectorise nests.
class Vectoriser {
 public:
  Vectoriser(Layouts& layouts, const Target& target)
      : layouts_(layouts), program_(layouts.program()), target_(target), facts_(program_) {}

  const Target& target() const { return target_; }
  int lanes_for(const Nest& nest) const;
  /// `runs` is how often the nest gains from one transposed copy. With 0, none is considered.
  VectorChoice weigh(const Nest& nest, const Expr& axis, double runs = 1) const;
  /// The cheapest choice. Unless `may_transpose`, it takes the layouts as they are.
  VectorChoice choose(const Nest& nest, bool may_transpose = true) const;
  /// Fixes the layouts of the nest's tensors, and orders its loops.
  VectorNest apply(Nest nest, const VectorChoice& choice);

 private:
  bool is_legal(const Nest& nest, const Expr& axis) const;

  Layouts& layouts_;
  const Program& program_;
  Target target_;
  Facts facts_;
};

}  // namespace opwright
