#include "gpu/triton/parameters.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace opwright::gpu {

std::string Parameters::of_tensor(TensorId tensor) {
  const auto known = std::ranges::find(all_, tensor, &Parameter::tensor);
  return known != all_.end() ? known->name
                             : all_.emplace_back(Parameter{name_for(tensor), tensor}).name;
}

std::string Parameters::of_scalar(const Expr& scalar, bool has_64_bits) {
  const auto known = std::ranges::find_if(
      all_, [&](const Parameter& p) { return p.scalar == scalar && p.has_64_bits == has_64_bits; });
  if (known != all_.end()) return known->name;
  return all_.emplace_back(Parameter{name_for(scalar), -1, scalar, has_64_bits}).name;
}

std::string Parameters::of_boundary(const Expr& programs) {
  return all_.emplace_back(Parameter{numbered("end"), -1, programs}).name;
}

std::vector<Parameter> Parameters::named(const std::vector<std::string>& names) const {
  std::vector some = filtered(all_, [&](const Parameter& p) { return contains(names, p.name); });
  std::ranges::sort(some, {}, [](const Parameter& p) { return std::tuple(p.tensor < 0, p.name); });
  return some;
}

std::string Parameters::name_for(TensorId tensor) {
  const Program& program = schedule_.program;
  if (const auto at = std::ranges::find(program.inputs, tensor); at != program.inputs.end())
    return fmt::format("in{}", at - program.inputs.begin());
  if (const auto at = std::ranges::find(program.results, tensor); at != program.results.end())
    return fmt::format("out{}", at - program.results.begin());
  if (contains(schedule_.records, tensor)) return numbered("errors");
  return numbered(program.tensors[tensor].contents ? "table" : "tmp");
}

std::string Parameters::name_for(const Expr& scalar) {
  const Program& program = schedule_.program;
  for (std::size_t input = 0; input < program.inputs.size(); ++input) {
    const Exprs& shape = program.tensors[program.inputs[input]].shape;
    if (const auto axis = std::ranges::find(shape, scalar); axis != shape.end())
      return fmt::format("in{}_size{}", input, axis - shape.begin());
  }
  return numbered(is_float(scalar->type) ? "bits" : "number");
}

}  // namespace opwright::gpu
