#pragma once

#include <optional>
#include <vector>

#include "gpu/plan/plan.h"
#include "gpu/schedule/settings.h"
#include "hosts/bound_op.h"
#include "support/fingerprint.h"

namespace opwright {

/// A call on a device, whose memory the core never sees.
struct GpuRequest {
  /// Every size and scalar is known.
  std::vector<TensorType> operands;
  /// For each operand, in elements.
  std::vector<std::vector<std::int64_t>> strides;
  gpu::Settings settings;
  /// For an op that resumes: that of the plan which filled its stash.
  std::optional<Fingerprint> stamp;
  /// For a sparse gradient: which program of its `RowSparsePass`, from 0 to 2.
  int phase = 0;
  /// That program's further symbols, and then the sizes that earlier plans measured.
  std::vector<std::int64_t> numbers;
};

struct GpuPlan : gpu::Plan {
  /// Set if it fills a stash. It stays on the host, which cannot look into the stash.
  std::optional<Fingerprint> stamp;
};

/// An operand buffer's `detail` is its position among the op's operands. Throws the errors that
/// sizes and scalars alone cause.
GpuPlan plan_for_gpu(const BoundOp& op, const GpuRequest& request);

}  // namespace opwright
