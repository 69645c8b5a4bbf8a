#pragma once

#include <map>

#include "cpu/schedule/schedule.h"
#include "cpu/schedule/storage_planner.h"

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

/// The target of a write to a tile that will be laid out to suit the vector axis.
constexpr TensorId kFutureTile = -1;

/// Weighs ways to vectorise nests, and commits to them.
class Vectoriser {
 public:
  Vectoriser(StoragePlanner& storage, const Target& target)
      : storage_(storage), program_(storage.stored()), target_(target), facts_(program_) {}

  const Target& target() const { return target_; }
  int lanes_for(const Nest& nest) const;
  /// `runs` is how often the nest gains from one transposed copy. With 0, none is considered.
  VectorChoice weigh(const Nest& nest, const Expr& axis, double runs = 1) const;
  /// The cheapest choice.
  VectorChoice choose(const Nest& nest, double runs = 1) const;
  /// Settles the layouts of the nest's tensors, and then its loop order and register blocks.
  VectorNest commit(Nest nest, const VectorChoice& choice);
  /// The same for a nest that seldom runs, and is not worth the time to compile. `choice` must have
  /// no transposed copy, which every call would pay for.
  VectorNest commit_fallback(Nest nest, const VectorChoice& choice);

 private:
  bool is_legal(const Nest& nest, const Expr& axis) const;

  StoragePlanner& storage_;
  const Program& program_;
  Target target_;
  Facts facts_;
};

}  // namespace opwright
