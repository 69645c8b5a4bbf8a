#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/dtype.h"
#include "support/source.h"

namespace opwright {

/// A value that is fixed at compile time: None, bool, int, float, str, a dtype, or a tuple of them.
struct Attribute {
  std::variant<std::monostate, bool, std::int64_t, double, std::string, DType,
               std::vector<Attribute>>
      value;
};

enum class ParameterKind : std::uint8_t {
  Tensor,
  OptionalTensor,
  TensorList,
  Int,
  Float,
  Attribute,
  /// Positional, and of whichever kind its argument is. See `kind_for`.
  Any
};

struct Parameter {
  std::string name;
  ParameterKind kind = ParameterKind::Tensor;
  std::optional<Attribute> default_value;
};

/// An op's parameters: the positional ones, and then the attributes.
struct Signature {
  std::string name;
  std::string docstring;
  std::vector<Parameter> parameters;
  Span span;
};

}  // namespace opwright
