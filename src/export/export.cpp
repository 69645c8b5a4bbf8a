#include "export/export.h"

#include <fmt/format.h>

#include <algorithm>

#include "call/derivations.h"
#include "export/coverage.h"
#include "export/embedded_runtime.h"
#include "export/header.h"
#include "export/members.h"
#include "hosts/literal.h"

namespace opwright {
namespace {

std::string_view name_of(Architecture architecture) {
  return architecture == Architecture::X86_64 ? "x86-64" : "aarch64";
}

Architecture architecture_named(std::string_view name) {
  if (name.empty()) return host_processor().architecture;
  if (name == "x86-64" || name == "x86_64") return Architecture::X86_64;
  if (name == "aarch64" || name == "arm64") return Architecture::AArch64;
  throw Error(ErrorKind::Value,
              fmt::format("cannot export for `{}`: the targets are x86-64 and aarch64", name));
}

void require_runtime(Architecture architecture) {
  if (!embedded_runtime(architecture).empty()) return;
  throw Error(ErrorKind::Value,
              fmt::format("this opwright was built without a runtime for {0}: install its C++ "
                          "compiler (on Debian, g++-{0}-linux-gnu), and build opwright again",
                          name_of(architecture)));
}

/// The same call, with row-major arrays that have no data.
Arguments without_data(Arguments arguments) {
  const auto strip = [](Array& array) { array = dense_array({}, array.dtype, array.shape); };
  for (Argument& argument : arguments) {
    if (auto* array = std::get_if<Array>(&argument)) strip(*array);
    if (auto* list = std::get_if<std::vector<Array>>(&argument))
      std::ranges::for_each(*list, strip);
  }
  return arguments;
}

std::vector<SymbolValues> symbol_values(const Signature& signature, const ExportRequest& request,
                                        const Invocation& first) {
  std::vector<SymbolValues> examples;
  for (const Arguments& arguments : request.examples) {
    const Invocation invocation(signature, without_data(arguments));
    if (invocation.key != first.key) {
      throw Error(ErrorKind::Type,
                  "the examples may differ only in sizes and run-time numbers; for other dtypes, "
                  "ranks or attributes, export the op again under another name");
    }
    examples.push_back(invocation.symbols);
  }
  return examples;
}

/// What the header says of this op.
std::string describe(const Signature& signature, const Arguments& arguments,
                     const Interface& interface, const std::vector<SymbolValues>& examples,
                     Architecture architecture) {
  std::string text =
      fmt::format("The op `{}`, for Linux on {}.\n\n", signature.name, name_of(architecture));
  if (!signature.docstring.empty())
    text += signature.docstring.substr(0, signature.docstring.find("\n\n")) + "\n\n";
  const auto add = [&](std::string_view name, std::string_view what) {
    text += fmt::format("  {:<15} {}\n", name, what);
  };
  for (const std::vector<Port>* ports : {&interface.operands, &interface.results}) {
    for (const Port& port : *ports) {
      add(port.name, fmt::format("{}{}", name_of(port.dtype),
                                 port.rank ? fmt::format(" of rank {}", *port.rank) : ""));
    }
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& parameter = signature.parameters[i];
    const auto* attribute = std::get_if<Attribute>(&arguments[i]);
    if (attribute != nullptr && !is_scalar(kind_for(parameter.kind, arguments[i]))) {
      add(parameter.name, "fixed as " + format_literal(*attribute));
    }
  }
  text += "\nSizes are given at run time. The kernels are fastest for sizes like:";
  for (const SymbolValues& values : examples) text += "\n  " + describe_call(interface, values);
  return text;
}

}  // namespace

ExportedLibrary export_library(const Operator& op, const ExportRequest& request) {
  expect(!request.examples.empty(), "an export has no example");
  const Architecture architecture = architecture_named(request.architecture);
  require_runtime(architecture);
  const CompileLock compiling;

  const Signature& signature = op.signature();
  const Arguments arguments = without_data(request.examples[0]);
  const Invocation invocation(signature, arguments);
  const Header header = declare_call(signature, arguments, invocation);
  const std::vector<SymbolValues> examples = symbol_values(signature, request, invocation);
  Specialisation sizes(header.program.symbols, examples[0]);
  require_sizes_from_shapes(op.state().trace(header, sizes).program, signature.name,
                            "exported as a library");
  const Coverage coverage = cover_sizes(op.state().trace, header, examples);

  const Program& program = coverage.paths[0].classes[0].prepared.program;
  const auto is_differentiable = [&](TensorId id) { return is_float(program.tensors[id].dtype); };
  const std::vector<CallOperand> operands = operands_of(header);
  std::vector<int> sources;
  if (request.has_gradients && std::ranges::any_of(program.results, is_differentiable))
    sources = choose_operands(signature, program, operands, request.wrt);
  const Interface interface =
      interface_of(request.name.empty() ? signature.name : request.name, header, program, sources);

  ExportedLibrary library{
      interface.name,
      header_of(interface, describe(signature, arguments, interface, examples, architecture)),
      build_archive(interface, coverage, operands, architecture)};
  if (request.has_gradients && sources.empty())
    library.notes.emplace_back("there are no gradients, as no float result has a float operand");
  if (coverage.has_gaps) {
    library.notes.emplace_back(
        "the op's text depends on sizes in more ways than were exported; for sizes unlike the "
        "examples, a call may return OPWRIGHT_EXPORT_NOT_EXPORTED");
  }
  return library;
}

}  // namespace opwright
