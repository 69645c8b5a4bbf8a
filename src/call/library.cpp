#include "call/library.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "elaborate/library.h"
#include "support/error.h"
#include "support/locks.h"

namespace opwright {
namespace {

/// The module of each op that the package imports.
std::map<std::string, std::string, std::less<>> library_index() {
  std::map<std::string, std::string, std::less<>> modules;
  for (const syntax::Tree& statement : elaboration::library_module("opwright.ops")->parts) {
    if (!statement.is(syntax::Kind::ImportFrom)) continue;
    for (const syntax::Tree& alias : statement.parts) modules[alias.text] = statement.text;
  }
  return modules;
}

/// Never destroyed, as a host's threads may run kernels while the process exits.
std::map<std::string, Operator, std::less<>>& loaded_ops() {
  static auto* const ops = new std::map<std::string, Operator, std::less<>>;
  return *ops;
}

std::optional<Operator> find_loaded(std::string_view name) {
  const auto lock = lock_tables();
  const auto found = loaded_ops().find(name);
  return found == loaded_ops().end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::vector<std::string> library_names() {
  std::vector<std::string> names;
  for (const auto& [name, module] : library_index()) names.push_back(name);
  return names;
}

Operator library_operator(std::string_view name) {
  if (std::optional<Operator> op = find_loaded(name)) return *op;
  const auto index = library_index();
  const auto entry = index.find(name);
  if (entry == index.end()) {
    throw Error(ErrorKind::Value, fmt::format("the library has no op `{}`", name));
  }
  const syntax::Tree* module = elaboration::library_module(entry->second);
  expect(module != nullptr, "the library imports a module that it lacks");
  for (const Operator& op : parse_operators(*module->span.source)) {
    if (!index.contains(op.signature().name)) continue;
    const auto lock = lock_tables();
    loaded_ops().try_emplace(op.signature().name, op);
  }
  const std::optional<Operator> op = find_loaded(name);
  expect(op.has_value(), "the library exports something that is not an op");
  return *op;
}

}  // namespace opwright
