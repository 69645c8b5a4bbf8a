#include "arguments.h"

#include <fmt/core.h>

#include <cstddef>
#include <string_view>

#include "arrays.h"
#include "call/binding.h"
#include "support/error.h"

namespace opwright::python {
namespace {

/// Ends the descent into a list that holds itself.
constexpr int kDeepestAttribute = 32;

std::string_view text_of(nb::handle string) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<std::size_t>(size)};
}

bool is_sequence(nb::handle value) {
  return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
}

/// Converts values for one parameter, which its errors name.
struct Converter {
  const Signature& signature;
  const Parameter& parameter;

  [[noreturn]] void refuse(std::string_view wanted, nb::handle value) const {
    refuse_call(signature, fmt::format("takes {} for `{}`, not {}", wanted, parameter.name,
                                       value.is_none() ? "None" : class_name_of(value)));
  }

  Array tensor(nb::handle value) const {
    if (value.is_none()) refuse("a tensor", value);
    return view_of(value, "`" + parameter.name + "`");
  }

  std::vector<Array> tensors(nb::handle value) const {
    if (!is_sequence(value)) refuse("a list of tensors", value);
    std::vector<Array> arrays;
    for (const nb::handle item : value) arrays.push_back(tensor(item));
    return arrays;
  }

  std::int64_t integer(nb::handle value) const {
    int overflow = 0;
    const std::int64_t result = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (PyErr_Occurred() != nullptr) {
      PyErr_Clear();
      refuse("an int", value);
    }
    if (overflow != 0) {
      throw Error(ErrorKind::Value, fmt::format("`{}` does not fit in 64 bits", parameter.name));
    }
    return result;
  }

  double real(nb::handle value) const {
    const double result = PyFloat_AsDouble(value.ptr());
    if (PyErr_Occurred() != nullptr) {
      PyErr_Clear();
      refuse("a float", value);
    }
    return result;
  }

  Attribute attribute(nb::handle value, int depth = 0) const {
    if (value.is_none()) return {};
    if (PyBool_Check(value.ptr())) return {value.ptr() == Py_True};
    if (PyLong_Check(value.ptr())) return {integer(value)};
    if (PyFloat_Check(value.ptr())) return {real(value)};
    if (PyUnicode_Check(value.ptr())) return {std::string(text_of(value))};
    if ((is_sequence(value) || PyRange_Check(value.ptr())) && depth < kDeepestAttribute) {
      std::vector<Attribute> items;
      for (const nb::handle item : value) items.push_back(attribute(item, depth + 1));
      return {std::move(items)};
    }
    if (const auto item = as_item(value)) return attribute(*item, depth);
    if (const auto dtype = as_dtype(value)) return {*dtype};
    refuse("None, a bool, an int, a float, a str, a dtype or a tuple of them", value);
  }
};

}  // namespace

std::vector<nb::handle> match_parameters(const Signature& signature, const nb::tuple& positional,
                                         const nb::dict& keywords) {
  std::vector<std::string_view> names;
  std::vector<nb::handle> named;
  for (const auto [key, value] : keywords) {
    names.push_back(text_of(key));
    named.push_back(value);
  }
  const std::size_t count = positional.size();
  std::vector<nb::handle> given;
  given.reserve(signature.parameters.size());
  for (const std::optional<std::size_t>& value : match_keywords(signature, count, names)) {
    nb::handle& found = given.emplace_back();
    if (value) found = *value < count ? nb::handle(positional[*value]) : named[*value - count];
  }
  return given;
}

ParameterKind kind_for(ParameterKind declared, nb::handle value) {
  if (declared != ParameterKind::Any) return declared;
  const auto is_tensor = [](nb::handle item) {
    return (nb::hasattr(item, "shape") || nb::hasattr(item, "__dlpack__")) && !as_dtype(item);
  };
  if (is_sequence(value)) {
    const bool holds_tensors = nb::len(value) > 0 && is_tensor(value[0]) && !as_item(value[0]);
    return holds_tensors ? ParameterKind::TensorList : ParameterKind::Attribute;
  }
  // NumPy's scalars keep their dtypes, as tensors, but for those that stand for Python's own.
  const std::optional<DType> scalar = python_like_scalar(value);
  if (PyBool_Check(value.ptr()) || scalar == DType::Bool) return ParameterKind::Attribute;
  if (PyLong_Check(value.ptr()) || scalar == DType::Int64) return ParameterKind::Int;
  if (PyFloat_Check(value.ptr()) && scalar != DType::Float64) return ParameterKind::Float;
  if (is_tensor(value)) return ParameterKind::Tensor;
  // A framework's symbolic size, or number.
  if (nb::hasattr(value, "__index__")) return ParameterKind::Int;
  return nb::hasattr(value, "__float__") ? ParameterKind::Float : ParameterKind::Attribute;
}

Argument to_argument(const Signature& signature, const Parameter& parameter, nb::handle value) {
  const Converter convert{signature, parameter};
  switch (kind_for(parameter.kind, value)) {
    case ParameterKind::OptionalTensor:
      if (value.is_none()) return Attribute{};
      [[fallthrough]];
    case ParameterKind::Tensor: return convert.tensor(value);
    case ParameterKind::TensorList: return convert.tensors(value);
    case ParameterKind::Int: return Attribute{convert.integer(value)};
    case ParameterKind::Float: return Attribute{convert.real(value)};
    case ParameterKind::Any:
    case ParameterKind::Attribute: break;
  }
  return convert.attribute(value);
}

Arguments bind(const Signature& signature, const nb::tuple& positional, const nb::dict& keywords) {
  const std::vector<nb::handle> given = match_parameters(signature, positional, keywords);
  Arguments arguments;
  arguments.reserve(given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Parameter& parameter = signature.parameters[i];
    if (given[i]) {
      arguments.push_back(to_argument(signature, parameter, given[i]));
    } else if (parameter.default_value) {
      arguments.emplace_back(*parameter.default_value);
    }
  }
  return arguments;
}

nb::object to_python(const Attribute& attribute) {
  const auto& value = attribute.value;
  if (const auto* flag = std::get_if<bool>(&value)) return nb::bool_(*flag);
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return nb::int_(*integer);
  if (const auto* real = std::get_if<double>(&value)) return nb::float_(*real);
  if (const auto* text = std::get_if<std::string>(&value)) {
    return nb::str(text->data(), text->size());
  }
  if (const auto* dtype = std::get_if<DType>(&value)) {
    return nb::module_::import_("opwright._dtypes").attr("DTYPES")[name_of(*dtype).data()];
  }
  if (const auto* items = std::get_if<std::vector<Attribute>>(&value)) {
    nb::list list;
    for (const Attribute& item : *items) list.append(to_python(item));
    return nb::tuple(list);
  }
  return nb::none();
}

}  // namespace opwright::python
