#pragma once

#include <optional>
#include <vector>

#include "cpu/schedule/costs.h"
#include "ir/program.h"

namespace opwright {

/// Stages over the same loops, that share one nest and so one pass over what they read.
struct Siblings {
  std::vector<Compute> stages;
  /// In a chunked cluster, the loops that run along the chunked axes.
  Exprs chunk_variables;
};

/// Stages that run together. If `chunked` is set, the first stage makes that tensor and the others
/// are all that read it. They then take turns on one chunk of its leading axes at a time, and it
/// never exists whole.
struct NestCluster {
  std::vector<Siblings> nests;
  std::optional<TensorId> chunked;
};

/// A stage that is no loop nest runs by itself.
using Cluster = std::variant<NestCluster, Sort, Extern, Scan>;

/// Each cluster comes after those that it reads, and those that checks need come first.
std::vector<Cluster> cluster_stages(const Program& program, const costs::Grains& grains);

}  // namespace opwright
