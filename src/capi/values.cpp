#include "capi/values.h"

#include <fmt/core.h>

#include "call/binding.h"
#include "capi/tensors.h"
#include "hosts/bound_op.h"
#include "support/error.h"

namespace opwright::capi {
namespace {

/// Ends the descent into a tuple that holds itself.
constexpr int kDeepestTuple = 32;

/// Converts values for one parameter, which its errors name.
struct Converter {
  const Signature& signature;
  const Parameter& parameter;
  Needs needs;

  [[noreturn]] void refuse(std::string_view wanted) const {
    refuse_call(signature, fmt::format("takes {} for `{}`", wanted, parameter.name));
  }

  [[noreturn]] void malformed(std::string_view fault) const {
    misuse(fmt::format("the value for `{}` {}", parameter.name, fault));
  }

  std::span<const opwright_value> items(const opwright_value& tuple) const {
    if (tuple.as.items == nullptr && tuple.count > 0) malformed("is a tuple whose items are NULL");
    return {tuple.as.items, tuple.count};
  }

  std::vector<Array> tensors(const opwright_value& tuple) const {
    std::vector<Array> arrays;
    for (const opwright_value& item : items(tuple)) {
      if (item.kind != OPWRIGHT_TENSOR_VALUE) refuse("a list of nothing but tensors");
      const std::string name = fmt::format("{}[{}]", parameter.name, arrays.size());
      arrays.push_back(array_of(item.as.tensor, name, needs));
    }
    return arrays;
  }

  Attribute tuple(const opwright_value& value, int depth) const {
    if (depth == kDeepestTuple) refuse(fmt::format("tuples at most {} deep", kDeepestTuple));
    std::vector<Attribute> attributes;
    for (const opwright_value& item : items(value))
      attributes.push_back(attribute(item, depth + 1));
    return {std::move(attributes)};
  }

  Attribute attribute(const opwright_value& value, int depth) const {
    switch (value.kind) {
      case OPWRIGHT_NONE_VALUE: return {};
      case OPWRIGHT_BOOL_VALUE: return {value.as.integer != 0};
      case OPWRIGHT_INT_VALUE: return {value.as.integer};
      case OPWRIGHT_FLOAT_VALUE: return {value.as.real};
      case OPWRIGHT_STRING_VALUE:
        if (value.as.string == nullptr) malformed("is a string that is NULL");
        return {std::string(value.as.string)};
      case OPWRIGHT_DTYPE_VALUE: return {dtype_from(value.as.integer)};
      case OPWRIGHT_TUPLE_VALUE: return tuple(value, depth);
      case OPWRIGHT_TENSOR_VALUE: refuse("no tuple with a tensor in it");
      default: malformed(fmt::format("has kind {}, which is not an opwright_kind", value.kind));
    }
  }
};

}  // namespace

void check_index(std::size_t index, std::size_t size, std::string_view name) {
  if (index < size) return;
  throw Error(ErrorKind::Index, fmt::format("index {} is out of range for `{}`, which has size {}",
                                            index, name, size));
}

Array array_of(const opwright_tensor* tensor, std::string_view name, Needs needs) {
  const auto object = use(tensor, name);
  if (object->is_placeholder && needs == Needs::Elements) {
    throw Error(ErrorKind::Value,
                fmt::format("`{}` is a placeholder, and this call needs its elements", name));
  }
  if (needs == Needs::Sizes && contains(object->array.shape, kUnknownSize)) {
    throw Error(ErrorKind::Value,
                fmt::format("`{}` has an unknown size, and this call needs them all", name));
  }
  return object->array;
}

Argument argument_of(const Signature& signature, const Parameter& parameter,
                     const opwright_value& value, Needs needs) {
  const Converter convert{signature, parameter, needs};
  if (value.kind == OPWRIGHT_TENSOR_VALUE) return array_of(value.as.tensor, parameter.name, needs);
  if (value.kind == OPWRIGHT_TUPLE_VALUE &&
      (parameter.kind == ParameterKind::TensorList ||
       (parameter.kind == ParameterKind::Any && value.count > 0 &&
        value.as.items[0].kind == OPWRIGHT_TENSOR_VALUE))) {
    return convert.tensors(value);
  }
  return convert.attribute(value, 0);
}

Arguments arguments_of(const Signature& signature, const opwright_value* values, std::size_t count,
                       Needs needs) {
  std::vector<std::string_view> names;
  names.reserve(count);
  for (const opwright_value& value : span_of(values, count, "arguments")) {
    names.emplace_back(value.name == nullptr ? "" : value.name);
  }
  return bind_arguments(signature, names, [&](const Parameter& parameter, std::size_t index) {
    return argument_of(signature, parameter, values[index], needs);
  });
}

GradientRequest request_of(const Signature& signature, const opwright_wrt* wrt, std::size_t count) {
  GradientRequest request;
  if (wrt != nullptr) request.parameters.emplace();
  for (const auto& [name, flags] : span_of(wrt, count, "wrt")) {
    const int parameter = parameter_named(signature, required(name, "wrt[i].name"));
    if ((flags & ~OPWRIGHT_ROW_SPARSE) != 0) {
      misuse(fmt::format("the flags for `{}` have unknown bits: {:#x}", name, flags));
    }
    request.parameters->push_back(parameter);
    if (flags != 0) request.sparse.push_back(parameter);
  }
  return request;
}

}  // namespace opwright::capi
