#include "call/sources.h"

#include <fmt/core.h>

#include <algorithm>

namespace opwright {

std::vector<TensorId> choose_sources(const Signature& signature, const Program& program,
                                     std::span<const int> owners,
                                     const std::optional<std::vector<int>>& parameters) {
  const auto refuse = [&](int parameter, std::string_view what) {
    throw Error(ErrorKind::Type,
                fmt::format("`{}` has no gradient: it is {}, and not a float tensor",
                            signature.parameters.at(parameter).name, what),
                signature.span);
  };
  std::vector<TensorId> sources;
  for (std::size_t i = 0; i < owners.size(); ++i) {
    const DType dtype = program.tensors[program.inputs[i]].dtype;
    if (parameters && std::ranges::count(*parameters, owners[i]) == 0) continue;
    if (parameters && !is_float(dtype)) refuse(owners[i], name_of(dtype));
    if (is_float(dtype)) sources.push_back(program.inputs[i]);
  }
  for (const int parameter : parameters.value_or(std::vector<int>{})) {
    const ParameterKind kind = signature.parameters.at(parameter).kind;
    if (kind == ParameterKind::TensorList || std::ranges::count(owners, parameter) != 0) continue;
    refuse(parameter, kind == ParameterKind::OptionalTensor ? "None" : "a plain value");
  }
  return sources;
}

void check_derivative(const Array& array, std::span<const std::int64_t> shape,
                      std::string_view what, const Span& span) {
  if (!is_float(array.dtype)) {
    throw Error(ErrorKind::Type,
                fmt::format("{} must be a float tensor, and is {}", what, name_of(array.dtype)),
                span);
  }
  if (!std::ranges::equal(array.shape, shape)) {
    throw Error(ErrorKind::Value,
                fmt::format("{} must have shape {}, and has {}", what, format_shape(shape),
                            format_shape(array.shape)),
                span);
  }
}

}  // namespace opwright
