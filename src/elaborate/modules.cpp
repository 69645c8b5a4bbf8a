#include <algorithm>

#include "elaborate/builtins.h"
#include "elaborate/evaluator.h"
#include "elaborate/library.h"
#include "elaborate/operands.h"

namespace opwright::elaboration {
namespace {

using syntax::Kind;
using syntax::Tree;

constexpr std::size_t kStepsOfError = 100;
constexpr std::size_t kBytesScannedInStep = 1000;
constexpr const char* kPrelude = "opwright.ops._prelude";
constexpr const char* kEditions = "opwright.ops._edition";
constexpr const char* kGlobal =
    "it belongs to the module, and an op changes nothing outside itself";

bool is_ours(std::string_view module) {
  return module == "opwright" || module.starts_with("opwright.");
}

bool has_only_types(std::string_view module) {
  return module == "typing" || module == "collections.abc" || module == "__future__";
}

bool is_known(const std::string& module) {
  return module == "opwright" || module == "opwright.lang" || module == "math" ||
         has_only_types(module) || library_module(module) != nullptr;
}

Value foreign(const std::string& module) {
  return {Unusable{"comes from " + quoted(module) +
                   ", which is not part of the language; an op can use opwright.lang, "
                   "opwright.ops, part of `math`, and functions in its own text"}};
}

bool is_decorated(const Tree& statement) {
  return statement.is(Kind::Function) && !statement[2].parts.empty();
}

bool mentions_op(const Tree& tree) {
  return tree.text == "op" || std::ranges::any_of(tree.parts, mentions_op);
}

/// Whether a fault in it is a fault of the module, even if no op uses what it defines.
bool is_essential(const Tree& statement) {
  return statement.is(Kind::Import) || statement.is(Kind::ImportFrom) ||
         (is_decorated(statement) && mentions_op(statement[2]));
}

/// The variables that a statement may have left half made: those that it binds, and its lists.
void spoil(const Tree& tree, const Value& unusable, Variables& variables) {
  const auto found = tree.is(Kind::Name) ? variables.find(tree.text) : variables.end();
  if (found != variables.end() && found->second.sequence() != nullptr &&
      found->second.sequence()->is_list)
    found->second = unusable;
  for (const Tree& part : tree.parts) spoil(part, unusable, variables);
}

std::vector<std::string> public_names(const Context& context, const Frame& frame) {
  std::vector<std::string> names;
  const auto all = frame.variables.find("__all__");
  if (all != frame.variables.end() && all->second.sequence() != nullptr) {
    for (const Value& name : all->second.sequence()->items)
      names.push_back(string_of(context, name, "a name"));
    return names;
  }
  for (const auto& [name, value] : frame.variables) {
    if (!name.starts_with('_')) names.push_back(name);
  }
  return names;
}

}  // namespace

Frame* Evaluator::run_module(const Tree& module, bool in_library) {
  const Override<Frame*> within(frame_, context.keep(Frame{.in_library = in_library}));
  const Override<Loops> outside_loops(context.loops, {});
  const Override<Exprs> always(context.conditions, {});
  Variables& variables = frame_->variables;
  variables["__name__"] = {Text("op")};
  for (const Tree& statement : module.parts) {
    const auto place = at(statement);
    try {
      if (!is_true(run(statement).goes_on))
        context.refuse("`return` and `continue` have no place outside a function");
    } catch (const Error& error) {
      if (is_essential(statement) || error.kind() == ErrorKind::Internal) throw;
      // Placing an error reads the text up to it.
      context.spend(kStepsOfError + (statement.span.begin / kBytesScannedInStep));
      const Value unusable{Unusable{.error = std::make_shared<const Error>(error)}};
      const Effects changed = effects_of(statement);
      for (const auto* names : {&changed.bound, &changed.augmented, &changed.indexed}) {
        for (const std::string& name : *names) variables[name] = unusable;
      }
      if (!statement.is(Kind::Function)) spoil(statement, unusable, variables);
    }
  }
  for (const auto& [name, value] : variables) {
    if (value.sequence() != nullptr) value.sequence()->read_only = kGlobal;
    if (value.is<View>()) value.as<View>()->buffer->read_only = kGlobal;
  }
  if (const auto pin = variables.find("__library_edition__"); pin != variables.end())
    library_frame(kEditions)->variables["EDITION"] = pin->second;
  return frame_;
}

Value Evaluator::evaluate_in(Frame* frame, const Tree& expression) {
  const Override<Frame*> within(frame_, frame);
  return evaluate(expression);
}

void Evaluator::run_import(const Tree& statement) {
  const bool from = statement.is(Kind::ImportFrom);
  for (const Tree& alias : statement.parts) {
    const auto place = at(alias);
    const std::string& module = from ? statement.text : alias.text;
    const std::string name = name_bound_by(alias);
    Value value;
    if (frame_->in_library && from && alias.text != "*") {
      value = {Imported{module, alias.text}};
    } else if (!is_known(module)) {
      if (is_ours(module)) context.refuse("there is no module " + quoted(module));
      value = foreign(module);
    } else if (!from) {
      value = {Namespace{alias[0].is(Kind::Name) ? module : name}};
    } else if (alias.text == "*") {
      import_all(module);
      continue;
    } else {
      // Python's own modules, and the package, have much that is of use only outside an op.
      const bool must_exist = module.starts_with("opwright.");
      value = must_exist
                  ? imported(module, alias.text)
                  : member_of(module, alias.text).value_or(foreign(module + "." + alias.text));
    }
    frame_->variables[name] = std::move(value);
  }
}

void Evaluator::import_all(const std::string& module) {
  Variables& variables = frame_->variables;
  const Variables* members = module == "opwright.lang" ? &lang_members()
                             : module == "math"        ? &math_members()
                                                       : nullptr;
  if (members != nullptr) {
    for (const auto& [name, value] : *members) variables[name] = value;
  }
  if (module == "opwright") variables["op"] = imported(module, "op");
  const std::string source = module == "opwright.lang" ? kPrelude : module;
  if (const Frame* library = library_frame(source)) {
    for (const std::string& name : public_names(context, *library))
      variables[name] = {Imported{source, name}};
  }
}

Frame* Evaluator::library_frame(const std::string& module) {
  if (const auto found = libraries_.find(module); found != libraries_.end()) return found->second;
  const Tree* tree = library_module(module);
  return libraries_[module] = tree == nullptr ? nullptr : run_module(*tree, true);
}

std::optional<Value> Evaluator::member_of(const std::string& module, const std::string& name) {
  const auto nested = context.descend();
  const auto find_in = [&](const Variables& variables) -> std::optional<Value> {
    const auto found = variables.find(name);
    if (found == variables.end()) return std::nullopt;
    const Imported* import = found->second.as<Imported>();
    return import == nullptr ? found->second : member_of(import->module, import->name);
  };
  if (has_only_types(module))
    return name == "TYPE_CHECKING" ? bool_value(boolean(false)) : Value{Annotation{{name}}};
  if (module == "math") return find_in(math_members());
  // Only the prelude names the builtins by these modules.
  if (module.starts_with("opwright._reference.")) return find_in(lang_members());
  if (module == "opwright.lang") {
    if (std::optional<Value> member = find_in(lang_members())) return member;
    const Frame& prelude = *library_frame(kPrelude);
    return std::ranges::count(public_names(context, prelude), name) > 0 ? find_in(prelude.variables)
                                                                        : std::nullopt;
  }
  if (module == "opwright" && name == "op") return Value{Primitive{&op_decorator()}};
  if (const Frame* library = library_frame(module)) {
    if (std::optional<Value> member = find_in(library->variables)) return member;
  }
  if (is_known(module + "." + name)) return Value{Namespace{module + "." + name}};
  return std::nullopt;
}

Value Evaluator::imported(const std::string& module, const std::string& name) {
  if (std::optional<Value> member = member_of(module, name)) return *std::move(member);
  context.refuse(quoted(module) + " has no " + quoted(name) + " that an op can use");
}

}  // namespace opwright::elaboration
