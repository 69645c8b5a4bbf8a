#include "ir/sites.h"

#include <algorithm>

namespace opwright {

std::vector<TensorId> CallSite::operands() const {
  std::vector<TensorId> all = arguments;
  all.push_back(reached);
  return all;
}

std::vector<TensorId> hook_operands(const Program& program, TensorId tensor) {
  if (!program.sites) return {};
  for (const CallSite& call : program.sites->calls) {
    if (std::ranges::count(call.results, tensor) != 0) return call.operands();
  }
  return {};
}

}  // namespace opwright
