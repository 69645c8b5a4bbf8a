#pragma once

#include <variant>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// Stages over the same loops, that share one nest and so one pass over what they read.
struct Siblings {
  std::vector<Compute> stages;
};

/// A stage that is no loop nest runs by itself.
using Cluster = std::variant<Siblings, Sort, Extern, Scan>;

/// Each cluster comes after those that it reads, and those that checks need come first.
std::vector<Cluster> cluster_stages(const Program& program);

}  // namespace opwright
