#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "call/invocation.h"

namespace opwright {

/// A tensor or a run-time scalar that an exported op takes, or a tensor that it gives.
struct Port {
  /// As messages have it.
  std::string name;
  /// A C identifier that no other port has.
  std::string stem;
  DType dtype = DType::Float32;
  /// Unset for a scalar.
  std::optional<int> rank;
};

/// An exported op, as C sees it.
struct Interface {
  std::string name;
  std::vector<Port> operands;
  std::vector<Port> results;
  /// The positions of the operands that have gradients. Empty if there is no such function.
  std::vector<int> sources;
};

/// `program` is the op, elaborated for `header`. It throws if the name will not do for C.
Interface interface_of(std::string name, const Header& header, const Program& program,
                       std::vector<int> sources);

struct CParameter {
  std::string declaration;
  bool is_double = false;
};

struct CFunction {
  /// Follows the library's name in its own name, and `ow_exported` in that of what it calls.
  std::string suffix;
  std::string comment;
  /// Those of one port are together.
  std::vector<std::vector<CParameter>> parameters;
  std::string return_type = "int";
};

std::vector<CFunction> functions_of(const Interface& interface);

/// The operands' shapes and values, such as "x (2, 3), n = 4", from a text or value for each
/// symbol.
std::string describe_call(const Interface& interface, std::span<const std::string> symbols);
std::string describe_call(const Interface& interface, std::span<const Scalar> symbols);

}  // namespace opwright
