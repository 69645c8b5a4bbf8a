#include "call/invocation.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "arrays/immutable.h"
#include "arrays/views.h"
#include "call/layout.h"
#include "ir/sites.h"

namespace opwright {
namespace {

Array compact(const Array& from, const std::vector<int>& layout) {
  Array stored{from.data, from.dtype};
  for (const int axis : layout) {
    stored.shape.push_back(from.shape[axis]);
    stored.strides.push_back(from.strides[axis]);
  }
  const Array dense = row_major(stored);
  Array copy{dense.data, from.dtype, from.shape, std::vector<std::int64_t>(from.shape.size()),
             dense.owner};
  for (std::size_t i = 0; i < layout.size(); ++i) copy.strides[layout[i]] = dense.strides[i];
  return copy;
}

void describe(const Attribute& attribute, Words& key) {
  key.push_back(static_cast<std::int64_t>(attribute.value.index()));
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, std::vector<Attribute>>) {
          key.push_back(std::ssize(value));
          for (const Attribute& item : value) describe(item, key);
        } else if constexpr (std::is_same_v<T, std::string>) {
          key.push_back(std::ssize(value));
          append(key, value);
        } else if constexpr (std::is_same_v<T, double>) {
          key.push_back(std::bit_cast<std::int64_t>(value));
        } else if constexpr (!std::is_same_v<T, std::monostate>) {
          key.push_back(static_cast<std::int64_t>(value));
        }
      },
      attribute.value);
}

void describe(const Interest& interest, Words& key) {
  append(key, {interest.products ? 1 : 0, interest.derivatives ? 1 : 0});
  for (const Fingerprint& op : interest.ops)
    append(key, {static_cast<std::int64_t>(op.low), static_cast<std::int64_t>(op.high)});
}

template <typename T>
const T* attribute_as(const Argument& argument) {
  const auto* attribute = std::get_if<Attribute>(&argument);
  return attribute == nullptr ? nullptr : std::get_if<T>(&attribute->value);
}

}  // namespace

ParameterKind kind_for(ParameterKind declared, const Argument& argument) {
  if (declared != ParameterKind::Any) return declared;
  if (std::holds_alternative<Array>(argument)) return ParameterKind::Tensor;
  if (!std::holds_alternative<Attribute>(argument)) return ParameterKind::TensorList;
  if (attribute_as<std::int64_t>(argument) != nullptr) return ParameterKind::Int;
  return attribute_as<double>(argument) != nullptr ? ParameterKind::Float
                                                   : ParameterKind::Attribute;
}

bool takes(ParameterKind kind, const Argument& argument) {
  const bool is_array = std::holds_alternative<Array>(argument);
  const bool is_integer = attribute_as<std::int64_t>(argument) != nullptr;
  switch (kind) {
    case ParameterKind::Tensor: return is_array;
    case ParameterKind::OptionalTensor:
      return is_array || attribute_as<std::monostate>(argument) != nullptr;
    case ParameterKind::TensorList: return std::holds_alternative<std::vector<Array>>(argument);
    case ParameterKind::Int: return is_integer;
    case ParameterKind::Float: return is_integer || attribute_as<double>(argument) != nullptr;
    case ParameterKind::Any: return true;
    case ParameterKind::Attribute: break;
  }
  return std::holds_alternative<Attribute>(argument);
}

std::string_view what_it_takes(ParameterKind kind) {
  switch (kind) {
    case ParameterKind::Tensor: return "a tensor";
    case ParameterKind::OptionalTensor: return "a tensor or None";
    case ParameterKind::TensorList: return "a list of tensors";
    case ParameterKind::Int: return "an int";
    case ParameterKind::Float: return "a float";
    case ParameterKind::Any: return "a tensor, a number or a constant";
    case ParameterKind::Attribute: break;
  }
  return "a constant";
}

Scalar scalar_of(ParameterKind kind, const Argument& argument) {
  const auto* integer = attribute_as<std::int64_t>(argument);
  if (kind == ParameterKind::Int) return {.integer = *integer};
  return {.real =
              integer != nullptr ? static_cast<double>(*integer) : *attribute_as<double>(argument)};
}

std::span<const Array> arrays_of(const Argument& argument) {
  if (const auto* array = std::get_if<Array>(&argument)) return {array, 1};
  if (const auto* list = std::get_if<std::vector<Array>>(&argument)) return *list;
  return {};
}

Input::Input(const Array& given) : array(given) {
  if (std::optional<std::vector<int>> dense = dense_layout(array)) {
    layout = std::move(*dense);
  } else {
    layout = stored_axes(array);
    array = immutable(compact(given, layout));
  }
}

void Input::describe(Words& key) const {
  append(key,
         {static_cast<std::int64_t>(array.dtype), std::ssize(array.shape), std::ssize(layout)});
  append(key, layout);
}

TensorId Input::declare(Program& program, std::string name, Exprs shape) const {
  const TensorId tensor = program.declare(std::move(name), array.dtype, std::move(shape));
  program.tensors[tensor].layout = layout;
  program.inputs.push_back(tensor);
  return tensor;
}

Invocation::Invocation(const Signature& signature, const Arguments& arguments, const Hooks& hooks) {
  expect(arguments.size() == signature.parameters.size(),
         "the arguments do not match the signature");
  key.reserve(64);
  symbols.reserve(16);
  inputs.reserve(arguments.size());
  for (int p = 0; p < std::ssize(arguments); ++p) {
    const Parameter& parameter = signature.parameters[p];
    if (!takes(parameter.kind, arguments[p])) {
      throw Error(ErrorKind::Type,
                  fmt::format("`{}` of `{}` must be {}", parameter.name, signature.name,
                              what_it_takes(parameter.kind)),
                  signature.span);
    }
    const std::span<const Array> arrays = arrays_of(arguments[p]);
    const ParameterKind kind = kind_for(parameter.kind, arguments[p]);
    if (kind != parameter.kind) key.push_back(static_cast<std::int64_t>(kind));
    key.push_back(std::ssize(arrays));
    for (const Array& array : arrays) {
      inputs.emplace_back(array).describe(key);
      for (const std::int64_t size : array.shape) symbols.push_back({.integer = size});
    }
    if (is_scalar(kind)) {
      symbols.push_back(scalar_of(kind, arguments[p]));
    } else if (const auto* attribute = std::get_if<Attribute>(&arguments[p])) {
      describe(*attribute, key);
    }
  }
  if (hooks) {
    hooks.note_call();
    interest = &hooks.interest();
    describe(*interest, key);
  }
}

std::vector<const Array*> Invocation::arrays() const {
  return mapped(inputs, [](const Input& input) { return &input.array; });
}

Header declare_call(const Signature& signature, const Arguments& arguments,
                    const Invocation& invocation) {
  Header header;
  Program& program = header.program;
  if (invocation.interest != nullptr)
    program.sites = std::make_shared<Sites>(Sites{*invocation.interest});
  const auto declare_next = [&](const std::string& name) {
    const Input& input = invocation.inputs[program.inputs.size()];
    Exprs shape;
    for (std::size_t axis = 0; axis < input.array.shape.size(); ++axis) {
      shape.push_back(variable(fmt::format("{}.{}", name, axis)));
      program.symbols.push_back({shape.back()});
    }
    return input.declare(program, name, std::move(shape));
  };
  for (std::size_t p = 0; p < arguments.size(); ++p) {
    const Parameter& parameter = signature.parameters[p];
    const ParameterKind kind = kind_for(parameter.kind, arguments[p]);
    if (is_scalar(kind)) {
      const Expr symbol = variable(parameter.name, dtype_of_scalar(kind));
      program.symbols.push_back({symbol, false});
      header.bindings.emplace_back(std::in_place_type<Expr>, symbol);
    } else if (const auto* attribute = std::get_if<Attribute>(&arguments[p])) {
      header.bindings.emplace_back(*attribute);
    } else if (kind == ParameterKind::TensorList) {
      std::vector<TensorId> list;
      while (list.size() < arrays_of(arguments[p]).size()) {
        list.push_back(declare_next(fmt::format("{}[{}]", parameter.name, list.size())));
      }
      header.bindings.emplace_back(std::move(list));
    } else {
      header.bindings.emplace_back(std::in_place_type<TensorId>, declare_next(parameter.name));
    }
  }
  return header;
}

std::vector<CallOperand> operands_of(const Header& header) {
  const std::vector<TensorId>& inputs = header.program.inputs;
  std::vector<CallOperand> operands;
  for (int p = 0; p < std::ssize(header.bindings); ++p) {
    const auto add = [&](TensorId tensor) {
      operands.push_back({p, static_cast<std::size_t>(index_of(inputs, tensor))});
    };
    match(
        header.bindings[p], [](const Attribute&) {}, add,
        [&](const std::vector<TensorId>& list) { std::ranges::for_each(list, add); },
        [&](const Expr& scalar) { operands.push_back({.parameter = p, .scalar = scalar}); });
  }
  return operands;
}

}  // namespace opwright
