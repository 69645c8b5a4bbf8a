#include "call/hook_ops.h"

#include <fmt/core.h>

#include <algorithm>

#include "elaborate/elaborate.h"

namespace opwright {

MatmulReplacement multiply_by(const Operator& op) {
  const Signature& signature = op.signature();
  Arguments defaults;
  for (const Parameter& parameter : signature.parameters) {
    const bool takes_tensor = parameter.kind == ParameterKind::Tensor ||
                              parameter.kind == ParameterKind::OptionalTensor ||
                              parameter.kind == ParameterKind::Any;
    if (defaults.size() < 2 ? !takes_tensor : !parameter.default_value) break;
    defaults.emplace_back(parameter.default_value.value_or(Attribute{}));
  }
  if (defaults.size() < 2 || defaults.size() < signature.parameters.size()) {
    throw Error(ErrorKind::Type,
                fmt::format("to stand for a matrix product, `{}` must take two tensors, and have "
                            "a default for any other parameter",
                            signature.name),
                signature.span);
  }
  return [op, defaults](const Array& a, const Array& b, const Array& c, const ProductCall& call) {
    Arguments arguments = defaults;
    arguments[0] = a;
    arguments[1] = b;
    op.call(arguments, {.hooks = *call.others},
            [&](int index, DType dtype, std::span<const std::int64_t> shape) {
              if (index == 0 && dtype == c.dtype && std::ranges::equal(shape, c.shape))
                return c.data;
              throw Error(
                  ErrorKind::Value,
                  fmt::format("for matrices of shapes {} and {}, `{}` must give one {} result of "
                              "shape {}, but its result {} is {} of shape {}",
                              format_shape(a.shape), format_shape(b.shape), op.signature().name,
                              name_of(c.dtype), format_shape(c.shape), index, name_of(dtype),
                              format_shape(shape)));
            });
  };
}

Fingerprint identity_of(const Operator& op) {
  const Signature& signature = op.signature();
  if (!op.lineage().adjoints.empty()) {
    throw Error(
        ErrorKind::Type,
        fmt::format("`{}` is derived by the compiler, so it cannot be overridden; give `{}` "
                    "a gradient of its own that calls an op, and override that",
                    signature.name, op.lineage().name));
  }
  return identity_of(*load_module(*signature.span.source), op.lineage().name);
}

}  // namespace opwright
