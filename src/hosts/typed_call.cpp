#include "hosts/typed_call.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "call/binding.h"
#include "support/error.h"

namespace opwright {
namespace {

/// Nothing, if the parameter does not take such an argument.
std::optional<Slot> slot_of(const Parameter& parameter, const Argument& argument,
                            std::vector<TensorType>& operands) {
  const ParameterKind kind = kind_for(parameter.kind, argument);
  const bool is_placeholder_for_scalar = is_scalar(kind) && std::holds_alternative<Array>(argument);
  if (!takes(kind, argument) && !is_placeholder_for_scalar) return std::nullopt;
  for (const Array& array : arrays_of(argument)) operands.push_back({array.dtype, array.shape});
  if (const auto* list = std::get_if<std::vector<Array>>(&argument))
    return Slot{parameter.name, Slot::Kind::List, {}, static_cast<int>(list->size())};
  if (const auto* attribute = std::get_if<Attribute>(&argument)) {
    if (!is_scalar(kind)) return Slot{parameter.name, Slot::Kind::Fixed, *attribute};
    operands.push_back({dtype_of_scalar(kind), {}, scalar_of(kind, argument)});
  }
  return operand_slot(parameter, kind);
}

}  // namespace

Array placeholder(DType dtype, std::vector<std::int64_t> shape) {
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < kUnknownSize; })) {
    throw Error(ErrorKind::Value,
                fmt::format("the shape {} has a negative size", format_shape(shape)));
  }
  dense_bytes(dtype, shape);  // Throws if the strides overflow.
  return dense_array({}, dtype, std::move(shape));
}

TypedCall bind_call(const Operator& op, const Arguments& arguments, const Hooks& hooks) {
  const Signature& signature = op.signature();
  std::vector<Slot> slots;
  std::vector<TensorType> operands;
  for (const Parameter& parameter : signature.parameters) {
    std::optional<Slot> slot = slot_of(parameter, arguments.at(slots.size()), operands);
    if (!slot) {
      refuse_call(signature,
                  fmt::format("takes {} for `{}`", what_it_takes(parameter.kind), parameter.name));
    }
    slots.push_back(std::move(*slot));
  }
  return {BoundOp::bind(op, std::move(slots), hooks), std::move(operands)};
}

}  // namespace opwright
