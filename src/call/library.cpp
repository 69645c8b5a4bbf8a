#include "call/library.h"

#include <fmt/core.h>

#include <map>
#include <memory>

#include "call/binding.h"
#include "call/lazy.h"
#include "elaborate/library.h"
#include "support/error.h"

namespace opwright {
namespace {

struct LibraryModule {
  std::string name;
  Lazy<std::vector<Operator>> ops;
};

/// The module of each op that the package imports.
using Index = std::map<std::string, std::shared_ptr<LibraryModule>, std::less<>>;

const Index& library_index() {
  // Never destroyed, as a host's threads may run kernels while the process exits.
  static const auto& index = *new Lazy<Index>;
  return index.get([] {
    Index modules;
    for (const syntax::Tree& statement : elaboration::library_module("opwright.ops")->parts) {
      if (!statement.is(syntax::Kind::ImportFrom)) continue;
      const auto module = std::make_shared<LibraryModule>();
      module->name = statement.text;
      for (const syntax::Tree& alias : statement.parts) modules[alias.text] = module;
    }
    return modules;
  });
}

}  // namespace

std::vector<std::string> library_names() {
  return mapped(library_index(), &Index::value_type::first);
}

Operator library_operator(std::string_view name) {
  const auto entry = library_index().find(name);
  if (entry == library_index().end()) {
    throw Error(ErrorKind::Value, fmt::format("the library has no op `{}`", name));
  }
  const auto parse = [&] {
    const syntax::Tree* module = elaboration::library_module(entry->second->name);
    expect(module != nullptr, "the library imports a module that it lacks");
    return parse_operators(*module->span.source);
  };
  return operator_named(entry->second->ops.get(parse), name);
}

}  // namespace opwright
