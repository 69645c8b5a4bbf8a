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

void copy_calls(Program& program, const std::map<TensorId, TensorId>& copies) {
  if (!program.sites) return;
  const auto is_copied = [&](TensorId tensor) { return copies.contains(tensor); };
  const auto sites = std::make_shared<Sites>(*program.sites);
  for (CallSite call : program.sites->calls) {
    if (std::ranges::none_of(call.results, is_copied)) continue;
    for (TensorId& argument : call.arguments) {
      if (is_copied(argument)) argument = copies.at(argument);
    }
    if (is_copied(call.reached)) call.reached = copies.at(call.reached);
    for (TensorId& result : call.results) {
      const Tensor tensor = program.tensors[result];
      result = is_copied(result) ? copies.at(result)
                                 : program.declare(tensor.name, tensor.dtype, tensor.shape);
    }
    sites->calls.push_back(std::move(call));
  }
  program.sites = sites;
}

}  // namespace opwright
