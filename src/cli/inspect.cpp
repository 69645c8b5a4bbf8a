// The subcommands that run no kernel and make no code.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iostream>

#include "call/annotations.h"
#include "call/binding.h"
#include "call/library.h"
#include "cli/files.h"
#include "cli/subcommands.h"
#include "cli/words.h"
#include "hosts/literal.h"
#include "hosts/stablehlo.h"
#include "hosts/typed_call.h"

namespace opwright::cli {
namespace {

std::string format_signature(const Signature& signature) {
  const Annotations annotations = annotations_of(signature);
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < signature.parameters.size(); ++i) {
    const auto& [name, kind, default_value] = signature.parameters[i];
    if (kind == ParameterKind::Attribute && parts.size() == i) parts.emplace_back("*");
    std::string& part = parts.emplace_back(name);
    if (!annotations.parameters[i].empty()) part += ": " + annotations.parameters[i];
    if (default_value) part += " = " + format_literal(*default_value);
  }
  return fmt::format("{}({}){}{}", signature.name, fmt::join(parts, ", "),
                     annotations.result.empty() ? "" : " -> ", annotations.result);
}

TypedCall typed_call(const Options& options) {
  const Operator op = load_op(options.op);
  return bind_call(op, parse_arguments(op.signature(), options.arguments, Needs::Ranks));
}

}  // namespace

void list_library() {
  for (const std::string& name : library_names()) {
    const std::string docstring = library_operator(name).signature().docstring;
    std::cout << name << ": " << docstring.substr(0, docstring.find('\n')) << '\n';
  }
}

void check(const Options& options) {
  if (options.arguments.empty()) {
    for (const Operator& op : load_ops(options.op)) {
      std::cout << format_signature(op.signature()) << '\n';
    }
    return;
  }
  const TypedCall call = typed_call(options);
  for (const TensorType& type : call.op.result_types(call.operands).types) {
    std::cout << format_type(type.dtype, type.shape) << '\n';
  }
}

void explain(const Options& options) {
  const Operator op = load_op(options.op);
  const Arguments arguments = parse_arguments(op.signature(), options.arguments, Needs::Sizes);
  std::optional<GradientRequest> request;
  if (!options.wrt.empty()) {
    request = {.parameters = parameters_named(op.signature(), options.wrt)};
  } else if (!options.no_gradients) {
    request = all_gradients(arguments);
  }
  std::cout << op.explain(arguments, request);
}

void stablehlo(const Options& options) {
  Outputs outputs(options.outputs);
  const TypedCall call = typed_call(options);
  const std::string text = to_stablehlo(call.op, call.operands).text;
  if (options.outputs.empty()) {
    std::cout << text;
    return;
  }
  outputs.write(0, {text});
  outputs.commit();
}

}  // namespace opwright::cli
