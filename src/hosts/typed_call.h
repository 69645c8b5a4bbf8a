#pragma once

#include <cstdint>
#include <vector>

#include "hosts/bound_op.h"

namespace opwright {

/// An array with no elements, which stands for its type. A size may be `kUnknownSize`.
Array placeholder(DType dtype, std::vector<std::int64_t> shape);

/// What a use of an op needs of its tensors, which decides whether placeholders will do.
enum class Needs : std::uint8_t { Elements, Sizes, Ranks };

/// A call of which only the types matter.
struct TypedCall {
  BoundOp op;
  std::vector<TensorType> operands;
};

/// Reads no array's elements, so any may be a placeholder. A placeholder may also stand for a
/// run-time scalar whose value is not known.
TypedCall bind_call(const Operator& op, const Arguments& arguments, const Hooks& hooks = {});

}  // namespace opwright
