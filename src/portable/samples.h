#pragma once

#include <map>
#include <vector>

#include "ir/program.h"

namespace opwright::portable {

/// For each leading axis of a tensor, the number of the `vmap` whose samples it runs over.
using BatchAxes = std::vector<int>;

/// Follows the axes of batches from a program's inputs and results through its stages.
class Samples {
 public:
  Samples(const Program& program, const std::map<TensorId, BatchAxes>& given);

  /// By batch, the one of `loops` that runs over its samples in `expressions`.
  std::map<int, Loop> loops_in(const Loops& loops, const Exprs& expressions) const;

 private:
  /// By tensor and then by axis.
  std::map<TensorId, std::map<std::size_t, int>> batches_;
};

}  // namespace opwright::portable
