#include <fmt/core.h>

#include <algorithm>

#include "arrays/views.h"
#include "hooks/hooks.h"
#include "support/error.h"

namespace opwright {

Multiply multiply_by(MatmulFunction function, void* context) {
  if (function == nullptr) throw Error(ErrorKind::Value, "the pointer to the function is null");
  return [function, context](const Array& a, const Array& b, const Array& c) {
    const Array left = row_major(a);
    const Array right = row_major(b);
    const int status = function(context, 8 * bytes_of(c.dtype), a.shape[0], a.shape[1], b.shape[1],
                                left.data, right.data, c.data);
    if (status == 0) return;
    throw Error(ErrorKind::Value,
                fmt::format("the matmul function failed, with status {}", status));
  };
}

Multiply multiply_by(const Operator& op) {
  const Signature& signature = op.signature();
  Arguments defaults;
  for (const Parameter& parameter : signature.parameters) {
    const bool takes_tensor =
        parameter.kind == ParameterKind::Tensor || parameter.kind == ParameterKind::OptionalTensor;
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
  return [op, defaults](const Array& a, const Array& b, const Array& c) {
    Arguments arguments = defaults;
    arguments[0] = a;
    arguments[1] = b;
    op.call(arguments, [&](int index, DType dtype, std::span<const std::int64_t> shape) {
      if (index == 0 && dtype == c.dtype && std::ranges::equal(shape, c.shape)) return c.data;
      throw Error(ErrorKind::Value,
                  fmt::format("for matrices of shapes {} and {}, `{}` must give one {} result of "
                              "shape {}, but its result {} is {} of shape {}",
                              format_shape(a.shape), format_shape(b.shape), op.signature().name,
                              name_of(c.dtype), format_shape(c.shape), index, name_of(dtype),
                              format_shape(shape)));
    });
  };
}

}  // namespace opwright
