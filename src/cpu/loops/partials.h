#pragma once

#include "cpu/loops/runtime_calls.h"
#include "cpu/schedule/schedule.h"

namespace opwright::loops {

/// Privatisation: the partial results of a nest whose reduction is cut into parts. The first part
/// writes the real result, and each other a copy of its own. The copies are merged in order, and
/// the number of parts follows from sizes alone, so the bits do not depend on the threads. Long
/// sums, in the copies too, get a table to spill to until the merge.
class Partials {
 public:
  /// Appends the allocation of the copies to `block`.
  Partials(Block& block, const Context& context, const Nest& nest, Expr parts);

  /// The memory, and the nest, as one part sees them.
  Memory memory_of(Block& body, const Expr& part) const;
  VectorNest nest_of(VectorNest plan, const Expr& part) const;

  void merge(Block& block) const;

 private:
  struct Copies {
    TensorId tensor;
    Combine combine;
    Expr base;
    /// In elements. No two copies share a cache line.
    Expr stride;
  };

  const Context& context_;
  Expr parts_;
  std::vector<Copies> copies_;
  std::set<TensorId> growing_;
  Expr spills_;
};

}  // namespace opwright::loops
