#include "export/interface.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace opwright {
namespace {

constexpr std::size_t kLongestName = 100;

bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool is_plain(std::string_view name) {
  const auto is_allowed = [](char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; };
  return !name.empty() && name.size() <= kLongestName && is_letter(name[0]) &&
         std::ranges::all_of(name, is_allowed);
}

/// A stem always gets a suffix, so it is no keyword and no likely macro.
void choose_stems(Interface& interface) {
  std::set<std::string> taken;
  for (std::vector<Port>* ports : {&interface.operands, &interface.results}) {
    for (Port& port : *ports) {
      std::string wanted = port.name;
      std::erase_if(wanted, [](char c) { return c == '[' || c == ']'; });
      if (!is_plain(wanted)) wanted = "operand";
      port.stem = wanted;
      for (int n = 2; !taken.insert(port.stem).second; ++n) port.stem = wanted + std::to_string(n);
    }
  }
}

std::string c_type_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "uint8_t";
    case DType::Float16:
    case DType::BFloat16: return "uint16_t";
    case DType::Float32: return "float";
    case DType::Float64: return "double";
    default: return fmt::format("{}_t", name_of(dtype));
  }
}

using Group = std::vector<CParameter>;

CParameter pointer(std::string_view qualifier, const Port& port, std::string_view suffix) {
  return {fmt::format("{}{}* {}_{}", qualifier, c_type_of(port.dtype), port.stem, suffix)};
}

Group with_shape(Group group, const Port& port, std::string_view qualifier = "const ") {
  if (port.rank > 0)
    group.push_back({fmt::format("{}int64_t {}_shape[{}]", qualifier, port.stem, *port.rank)});
  return group;
}

std::vector<Group> operand_groups(const Interface& interface, bool has_data) {
  std::vector<Group> groups;
  for (const Port& port : interface.operands) {
    if (port.rank) {
      groups.push_back(
          with_shape(has_data ? Group{pointer("const ", port, "data")} : Group{}, port));
    } else {
      groups.push_back(
          {{fmt::format("{} {}_value", c_type_of(port.dtype), port.stem), is_float(port.dtype)}});
    }
  }
  return groups;
}

}  // namespace

Interface interface_of(std::string name, const Header& header, const Program& program,
                       std::vector<int> sources) {
  if (!is_plain(name)) {
    throw Error(ErrorKind::Value,
                fmt::format("`{}` cannot name a C library: give a name of up to {} ASCII letters, "
                            "digits and underscores that starts with a letter",
                            name, kLongestName));
  }
  Interface interface{.name = std::move(name), .sources = std::move(sources)};
  for (const auto& [parameter, input, scalar] : operands_of(header)) {
    if (scalar) {
      interface.operands.push_back({scalar->name, {}, scalar->type});
    } else {
      const Tensor& tensor = header.program.tensors[header.program.inputs[input]];
      interface.operands.push_back({tensor.name, {}, tensor.dtype, tensor.shape.size()});
    }
  }
  for (const TensorId id : program.results) {
    const Tensor& tensor = program.tensors[id];
    const std::string name_of_result =
        program.results.size() == 1 ? "result" : fmt::format("result{}", interface.results.size());
    interface.results.push_back({name_of_result, {}, tensor.dtype, tensor.shape.size()});
  }
  choose_stems(interface);
  return interface;
}

// `standalone::ExportedCall` takes the arguments in this order.
std::vector<CFunction> functions_of(const Interface& interface) {
  CFunction shapes{"shapes", "Checks the operands' shapes, and gives those of the results.",
                   operand_groups(interface, false)};
  CFunction forward{"forward", "Computes the results.", operand_groups(interface, true)};
  CFunction gradients{"gradients",
                      "Computes gradients from the results' cotangents. Each has its operand's "
                      "shape, and is\noverwritten. It needs no earlier call.",
                      operand_groups(interface, true)};
  for (const Port& result : interface.results) {
    shapes.parameters.push_back(with_shape({}, result, ""));
    forward.parameters.push_back(with_shape({pointer("", result, "data")}, result));
    if (is_float(result.dtype))
      gradients.parameters.push_back(with_shape({pointer("const ", result, "cotangent")}, result));
  }
  for (const int source : interface.sources)
    gradients.parameters.push_back({pointer("", interface.operands[source], "gradient")});

  std::vector functions{shapes, forward};
  if (!interface.sources.empty()) functions.push_back(gradients);
  functions.push_back({"error",
                       "Why this thread's last failed call failed, in UTF-8. It lasts until the "
                       "next one fails.",
                       {},
                       "const char*"});
  functions.push_back({"set_num_threads",
                       "How many threads a call may use. It starts as OPWRIGHT_NUM_THREADS, or as "
                       "the CPUs available.",
                       {Group{CParameter{"int64_t count"}}}});
  return functions;
}

std::string describe_call(const Interface& interface, std::span<const std::string> symbols) {
  std::vector<std::string> parts;
  for (const Port& port : interface.operands) {
    const std::span own = symbols.first(port.rank.value_or(1));
    symbols = symbols.subspan(own.size());
    parts.push_back(port.rank ? fmt::format("{} ({}{})", port.name, fmt::join(own, ", "),
                                            port.rank == 1 ? "," : "")
                              : fmt::format("{} = {}", port.name, own[0]));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string describe_call(const Interface& interface, std::span<const Scalar> symbols) {
  std::vector<std::string> texts;
  // The member that a symbol's type does not use is zero.
  for (const auto& [integer, real] : symbols)
    texts.push_back(real == 0 ? fmt::to_string(integer) : fmt::to_string(real));
  return describe_call(interface, texts);
}

}  // namespace opwright
