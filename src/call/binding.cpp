#include "call/binding.h"

#include <fmt/core.h>

#include <algorithm>

#include "call/invocation.h"
#include "support/error.h"

namespace opwright {
namespace {

void check_positional(const Signature& signature, std::size_t count) {
  const auto most = static_cast<std::size_t>(std::ranges::count_if(
      signature.parameters, [](const Parameter& p) { return p.kind != ParameterKind::Attribute; }));
  if (count <= most) return;
  const std::string hint =
      most < signature.parameters.size()
          ? fmt::format("; pass attributes by keyword, as in {}=", signature.parameters[most].name)
          : "";
  refuse_call(signature, fmt::format("takes {} positional argument{}, but got {}{}", most,
                                     most == 1 ? "" : "s", count, hint));
}

}  // namespace

void refuse_call(const Signature& signature, std::string_view cause) {
  throw Error(ErrorKind::Type, fmt::format("{}() {}", signature.name, cause));
}

const Operator& operator_named(std::span<const Operator> ops, std::string_view name) {
  std::string names;
  for (const Operator& op : ops) {
    if (op.signature().name == name) return op;
    names += fmt::format("{}`{}`", names.empty() ? "" : ", ", op.signature().name);
  }
  throw Error(ErrorKind::Value, fmt::format("the module has no op `{}`; it has {}", name,
                                            names.empty() ? "none" : names));
}

int parameter_named(const Signature& signature, std::string_view name) {
  const std::size_t index = index_of(signature.parameters, name, &Parameter::name);
  if (index < signature.parameters.size()) return static_cast<int>(index);
  std::string names;
  for (const Parameter& parameter : signature.parameters) {
    names += fmt::format("{}`{}`", names.empty() ? "" : ", ", parameter.name);
  }
  throw Error(ErrorKind::Value,
              fmt::format("{}() has no parameter `{}`; it has {}", signature.name, name, names));
}

std::vector<int> parameters_named(const Signature& signature, std::span<const std::string> names) {
  return mapped(names, [&](const std::string& name) { return parameter_named(signature, name); });
}

std::vector<std::optional<std::size_t>> match_keywords(const Signature& signature,
                                                       std::size_t positional,
                                                       std::span<const std::string_view> keywords) {
  check_positional(signature, positional);
  std::vector<std::optional<std::size_t>> given(signature.parameters.size());
  for (std::size_t i = 0; i < positional; ++i) given[i] = i;
  for (std::size_t value = positional; const std::string_view name : keywords) {
    const std::size_t index = index_of(signature.parameters, name, &Parameter::name);
    if (index == given.size()) refuse_call(signature, fmt::format("has no parameter `{}`", name));
    if (given[index]) refuse_call(signature, fmt::format("got two values for `{}`", name));
    given[index] = value++;
  }
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Parameter& parameter = signature.parameters[i];
    if (!given[i] && !parameter.default_value) {
      refuse_call(signature, fmt::format("needs a value for `{}`", parameter.name));
    }
  }
  return given;
}

Arguments bind_arguments(
    const Signature& signature, std::span<const std::string_view> names,
    const std::function<Argument(const Parameter& parameter, std::size_t value)>& convert) {
  const std::span keywords(std::ranges::find_if_not(names, &std::string_view::empty), names.end());
  if (std::ranges::any_of(keywords, &std::string_view::empty)) {
    refuse_call(signature, "got an argument with no name after one with a name");
  }
  Arguments arguments;
  arguments.reserve(signature.parameters.size());
  for (const auto& value : match_keywords(signature, names.size() - keywords.size(), keywords)) {
    const Parameter& parameter = signature.parameters[arguments.size()];
    arguments.push_back(value ? convert(parameter, *value) : *parameter.default_value);
  }
  return arguments;
}

std::optional<GradientRequest> all_gradients(const Arguments& arguments) {
  const auto has_floats = [](const Argument& argument) {
    return std::ranges::any_of(arrays_of(argument), is_float, &Array::dtype);
  };
  if (std::ranges::none_of(arguments, has_floats)) return std::nullopt;
  return GradientRequest{};
}

}  // namespace opwright
