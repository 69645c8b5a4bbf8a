#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/placements.h"
#include "hosts/bound_op.h"

namespace opwright {

/// A way to run a call as several smaller calls of the same op, each on a run of its samples.
struct Split {
  /// A split axis has this many, times its `scale`.
  std::int64_t samples = 0;
  /// A run-time scalar is replicated.
  std::vector<Placement> operands;
  std::vector<Placement> results;
  /// As in `Placements`.
  bool checks_shards = false;
};

/// The ways in which an op's loops allow a call to be split. Each holds only for shards that the
/// op's text treats as it does the whole, which `plan_sharding` sees to. It compiles nothing.
///
/// There are none unless all sizes are known, nor for a call that its sizes would fail. Nor are
/// there any for an op with hooks, which see whole matrices, for a sparse gradient, or for an op
/// that fills a stash, which serves only the sizes that filled it: split its parent.
std::vector<Split> splits_of(const BoundOp& op, std::span<const TensorType> operands);

/// One axis of a mesh of devices.
struct MeshAxis {
  std::int64_t devices = 1;
  /// For each operand, the axis that now lies across those devices, if one does.
  std::vector<std::optional<int>> split_axes;
};

/// How a host deals out an axis.
enum class Dealing : std::uint8_t {
  /// In equal shards only.
  Even,
  /// `ceil(size / devices)` to each in turn, so that the last may get fewer, or none. The op is not
  /// to be called on an empty shard, whose results are zeros.
  Chunks,
};

/// For each axis of the mesh, the split to run the call by, or nothing if it must be replicated.
/// Each divides the shards that the axes before it leave.
///
/// The first operand that can stay as it is decides, so the results' placements do not change with
/// the sizes of the others. The host moves those to where the split wants them.
std::vector<std::optional<Split>> plan_sharding(const BoundOp& op,
                                                std::span<const TensorType> operands,
                                                std::span<const MeshAxis> mesh, Dealing dealing);

}  // namespace opwright
