#pragma once

#include <optional>

#include "support/dtype.h"

namespace opwright::elaboration {

/// A dtype, and whether it yields to a tensor's as a Python number's does. A weak one is Bool,
/// Int64 or Float64.
struct Type {
  DType dtype = DType::Float64;
  bool weak = false;
  /// The integer dtype that NumPy would give the value, where `dtype` does not tell: a loaded
  /// integer is held as an int64. It says where arithmetic wraps. A Python int has none.
  std::optional<DType> origin;

  bool operator==(const Type&) const = default;
};

}  // namespace opwright::elaboration
