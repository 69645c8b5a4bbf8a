#pragma once

#include "cpu/schedule/vector_axis.h"

namespace opwright {

/// Decides how single nests run: their vectors, their tiles and their division among tasks.
class NestPlanner {
 public:
  NestPlanner(StoragePlanner& storage, const Target& target)
      : storage_(storage), program_(storage.stored()), vectoriser_(storage, target) {}

  const Target& target() const { return vectoriser_.target(); }
  /// `runs` is as for `Vectoriser::weigh`.
  ParallelNest plan(const Nest& nest, double runs = 1);
  /// The same for the main nest of a stage, which may be a matrix product or a fallback.
  Step plan_stage(const Compute& stage, const Nest& nest, double runs = 1);
  ParallelNest plan_copy(TensorId from, TensorId to, const Span& span);

 private:
  ParallelNest plan_fallback(const Nest& nest);

  StoragePlanner& storage_;
  const Program& program_;
  Vectoriser vectoriser_;
};

/// Keeps a step from cutting a sum into parts with partial results.
void forbid_privatising(Step& step);

}  // namespace opwright
