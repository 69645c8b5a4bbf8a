#pragma once

#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "elaborate/signature.h"
#include "ir/program.h"
#include "ir/specialisation.h"

namespace opwright {

/// A parsed text whose imports are resolved. Immutable, so threads may share it.
class Module;

/// Throws a compile error for bad syntax, a bad import or a bad signature.
std::shared_ptr<const Module> load_module(Source source);

/// The functions that the text marks as ops, in order.
const std::vector<Signature>& ops_of(const Module& module);

/// The same for ops with one definition, whatever text they stand in.
Fingerprint identity_of(const Module& module, std::string_view op);

/// What stands for a parameter: an input, a list of inputs, the symbol of a run-time scalar, or an
/// attribute's value. An absent optional tensor is the attribute None.
using Binding = std::variant<TensorId, std::vector<TensorId>, Expr, Attribute>;

struct Elaboration {
  Program program;
  /// Whether the op returns a tuple, rather than its one result.
  bool returns_tuple = false;
};

/// Runs an op's text on symbols, and so turns it into stages and checks.
///
/// `program` holds the call's symbols and inputs, where every size of every input is a symbol of
/// its own. `bindings` has one entry for each of the op's parameters.
Elaboration elaborate(const Module& module, std::string_view op, const Program& program,
                      const std::vector<Binding>& bindings, Specialisation& sizes);

}  // namespace opwright
