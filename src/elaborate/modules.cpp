#include <algorithm>
#include <array>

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
/// The parts of `opwright.lang` that are written in the language.
constexpr const char* kElementary = "opwright.ops._elementary";
constexpr std::array kPreludes = {"opwright.ops._prelude", kElementary, "opwright.ops._random"};
constexpr const char* kNumpy = "opwright.ops._numpy";
constexpr const char* kEditions = "opwright.ops._edition";
constexpr const char* kGlobal =
    "it belongs to the module, and an op changes nothing outside itself";

bool is_ours(std::string_view module) {
  return module == "opwright" || module.starts_with("opwright.");
}

bool has_only_types(std::string_view module) {
  return module == "typing" || module == "collections.abc" || module == "__future__" ||
         module == "numpy.typing";
}

bool is_of_numpy(std::string_view module) {
  return module == "numpy" || module.starts_with("numpy.");
}

bool is_known(const std::string& module) {
  return is_of_numpy(module) || module == "numba" || module == "opwright" ||
         module == "opwright.lang" || module == "math" || has_only_types(module) ||
         library_module(module) != nullptr;
}

/// Completes a sentence that starts with a name of NumPy's.
std::string why_not_numpy(std::string_view name) {
  if (name.starts_with("numpy.random")) {
    return "has a state, which an op has not; use `random_uniform`, `random_normal` or "
           "`random_bits` of `(seed, *indices)`, from opwright.lang";
  }
  return "is not among the NumPy functions that an op can use";
}

Value foreign(const std::string& module) {
  if (is_of_numpy(module))
    return {Unusable{"is " + quoted(module) + ", which " + why_not_numpy(module)}};
  return {Unusable{"comes from " + quoted(module) +
                   ", which is not part of the language; an op can use opwright.lang, "
                   "opwright.ops, much of NumPy and `math`, and functions in its own text"}};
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
    if (!value.is<View>()) continue;
    value.as<View>()->buffer->read_only = kGlobal;
    value.as<View>()->buffer->is_constant = true;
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
  const auto import_from = [&](const std::string& source) {
    const Frame* library = library_frame(source);
    if (library == nullptr) return;
    for (const std::string& name : public_names(context, *library))
      variables[name] = {Imported{source, name}};
  };
  if (module == "opwright.lang") std::ranges::for_each(kPreludes, import_from);
  import_from(module == "numpy" ? kNumpy : module == "math" ? kElementary : module);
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
  if (is_of_numpy(module)) return member_of_numpy(module, name);
  if (module == "numba" && name == "prange")
    return Value{Primitive{find_builtin(python_builtins(), "range")}};
  const auto exported_by = [&](const char* source) {
    const Frame& prelude = *library_frame(source);
    return contains(public_names(context, prelude), name) ? find_in(prelude.variables)
                                                          : std::nullopt;
  };
  if (module == "math") {
    const std::optional<Value> member = find_in(math_members());
    return member ? member : exported_by(kElementary);
  }
  // Only the library names the builtins by these modules.
  if (module.starts_with("opwright._reference.")) {
    const Builtin* builtin = find_builtin(library_builtins(), name);
    return builtin != nullptr ? Value{Primitive{builtin}} : find_in(lang_members());
  }
  if (module == "opwright.lang") {
    std::optional<Value> member = find_in(lang_members());
    for (const char* source : kPreludes) {
      if (!member) member = exported_by(source);
    }
    return member;
  }
  if (module == "opwright" && name == "op") return Value{Primitive{&op_decorator()}};
  if (const Frame* library = library_frame(module)) {
    if (std::optional<Value> member = find_in(library->variables)) return member;
  }
  if (is_known(module + "." + name)) return Value{Namespace{module + "." + name}};
  return std::nullopt;
}

/// The library spells `linalg.norm` as `linalg__norm`.
std::optional<Value> Evaluator::member_of_numpy(const std::string& module,
                                                const std::string& name) {
  if (name.starts_with('_') || name.find("__") != std::string::npos) return std::nullopt;
  std::string key;
  for (const char c : (module + "." + name).substr(std::string_view("numpy.").size()))
    key.append(c == '.' ? 2 : 1, c == '.' ? '_' : c);
  const Variables& members = library_frame(kNumpy)->variables;
  if (members.contains(key)) return member_of(kNumpy, key);
  const auto next = members.lower_bound(key + "__");
  if (next == members.end() || !next->first.starts_with(key + "__")) return std::nullopt;
  return Value{Namespace{module + "." + name}};
}

Value Evaluator::imported(const std::string& module, const std::string& name) {
  if (std::optional<Value> member = member_of(module, name)) return *std::move(member);
  if (is_of_numpy(module))
    context.refuse(quoted(module + "." + name) + " " + why_not_numpy(module + "." + name));
  context.refuse(quoted(module) + " has no " + quoted(name) + " that an op can use");
}

}  // namespace opwright::elaboration
