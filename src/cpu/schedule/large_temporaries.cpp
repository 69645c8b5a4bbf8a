#include "cpu/schedule/large_temporaries.h"

#include <algorithm>

#include "analysis/estimate.h"
#include "analysis/growth.h"

namespace opwright {

std::set<TensorId> large_temporaries(const Program& program, const costs::Grains& grains) {
  const auto largest_of = [&](const std::vector<TensorId>& tensors) {
    double largest = 0;
    for (const TensorId tensor : tensors)
      largest = std::max(largest, estimate(program.tensors[tensor]));
    return largest;
  };
  const double given = std::max(largest_of(program.inputs), largest_of(program.results));
  std::set<TensorId> large;
  for (const Stage& stage : program.stages) {
    if (!std::holds_alternative<Compute>(stage) && !std::holds_alternative<Sort>(stage)) continue;
    const TensorId id = results_of(stage).front();
    const Tensor& tensor = program.tensors[id];
    if (program.is_result(id) || tensor.shape.empty()) continue;
    const double operand =
        std::max(largest_of(tensors_read(program, stage)), costs::kChunkRowElements);
    if (tensor.is_oversized || outgrows(program, tensor.shape) ||
        estimate(tensor) > grains.chunked_above * std::min(operand, given))
      large.insert(id);
  }
  return large;
}

}  // namespace opwright
