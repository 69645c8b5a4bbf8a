#include "hosts/typed_call.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "call/binding.h"
#include "support/error.h"

namespace opwright {
namespace {

bool is_scalar(const Parameter& parameter) {
  return parameter.kind == ParameterKind::Int || parameter.kind == ParameterKind::Float;
}

std::optional<TensorType> type_of_scalar(ParameterKind kind, const Attribute& attribute) {
  const auto* integer = std::get_if<std::int64_t>(&attribute.value);
  const auto* real = std::get_if<double>(&attribute.value);
  if (kind == ParameterKind::Int && integer != nullptr) {
    return TensorType{DType::Int64, {}, Scalar{.integer = *integer}};
  }
  if (kind == ParameterKind::Int || (integer == nullptr && real == nullptr)) return std::nullopt;
  const double value = real != nullptr ? *real : static_cast<double>(*integer);
  return TensorType{DType::Float64, {}, Scalar{.real = value}};
}

/// Nothing, if the parameter does not take such an argument.
std::optional<Slot> slot_of(const Parameter& parameter, const Argument& argument,
                            std::vector<TensorType>& operands) {
  const ParameterKind kind = parameter.kind;
  if (const auto* list = std::get_if<std::vector<Array>>(&argument)) {
    if (kind != ParameterKind::TensorList) return std::nullopt;
    for (const Array& array : *list) operands.push_back({array.dtype, array.shape});
    return Slot{parameter.name, Slot::Kind::List, {}, static_cast<int>(list->size())};
  }
  if (const auto* array = std::get_if<Array>(&argument)) {
    if (kind == ParameterKind::TensorList || kind == ParameterKind::Attribute) return std::nullopt;
    operands.push_back({array->dtype, array->shape});
    return Slot{parameter.name};
  }
  const auto& attribute = std::get<Attribute>(argument);
  if (is_scalar(parameter)) {
    const std::optional<TensorType> type = type_of_scalar(kind, attribute);
    if (!type) return std::nullopt;
    operands.push_back(*type);
    return Slot{parameter.name};
  }
  const bool is_absent = kind == ParameterKind::OptionalTensor &&
                         std::holds_alternative<std::monostate>(attribute.value);
  if (kind != ParameterKind::Attribute && !is_absent) return std::nullopt;
  return Slot{parameter.name, Slot::Kind::Fixed, attribute};
}

std::string_view what_it_takes(ParameterKind kind) {
  switch (kind) {
    case ParameterKind::Tensor: return "a tensor";
    case ParameterKind::OptionalTensor: return "a tensor or None";
    case ParameterKind::TensorList: return "a list of tensors";
    case ParameterKind::Int: return "an int";
    case ParameterKind::Float: return "a float";
    case ParameterKind::Attribute: break;
  }
  return "a constant";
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
