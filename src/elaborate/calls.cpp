

#include "elaborate/builtins.h"
#include "elaborate/call_sites.h"
#include "elaborate/evaluator.h"
#include "elaborate/gradient_rule.h"
#include "elaborate/merging.h"
#include "elaborate/stacking.h"

namespace opwright::elaboration {
namespace {

using syntax::Kind;
using syntax::Tree;

bool is_op_decorator(const Value& value) {
  return value.is<Primitive>() && value.as<Primitive>()->builtin == &op_decorator();
}

}  // namespace

Value Evaluator::define(const Tree& tree) {
  Function function{&tree, frame_};
  for (const Tree& parameter : tree[0].parts) {
    if (parameter.is(Kind::Unsupported)) evaluate(parameter);
    function.defaults.push_back(parameter[1].is(Kind::Absent) ? Value() : evaluate(parameter[1]));
  }
  for (const Tree& decorator : tree[2].parts) {
    const auto place = at(decorator);
    const bool has_options = decorator.is(Kind::Call);
    if (!is_op_decorator(evaluate(has_options ? decorator[0] : decorator))) {
      context.refuse("the only decorator in the language is `ow.op`");
    }
    function.is_op = true;
    if (!has_options) continue;
    for (const Tree& option : std::span(decorator.parts).subspan(1)) {
      if (!option.is(Kind::Keyword) || option.text != "gradient")
        context.refuse("the only option of `ow.op` is `gradient=`");
      const Value gradient = evaluate(option[0]);
      if (gradient.is<None>()) continue;
      if (!gradient.is<const Function*>())
        context.mismatch("`gradient`", "a function written in the language", gradient);
      function.gradient = *gradient.as<const Function*>();
    }
  }
  const Function* kept = context.keep(std::move(function));
  return {kept};
}

Value Evaluator::call(const Tree& tree) {
  if (!tree[0].is(Kind::Attribute)) {
    const Value callee = evaluate(tree[0]);
    return call(callee, arguments_of(tree));
  }
  const Value object = evaluate(tree[0][0]);
  const auto method = [&] {
    const auto place = at(tree[0]);
    Value found = attribute(object, tree[0]);
    if (found.is<Unusable>()) context.require_usable(found, quoted(spelling_of(tree[0])));
    return found;
  };
  if (!object.is_numeric()) {
    const Value callee = method();
    return call(callee, arguments_of(tree));
  }
  // The methods that are not built in are written in the language, as NumPy's functions are.
  Arguments arguments = arguments_of(tree);
  const std::optional<Value> written =
      has_method(tree[0].text, arguments) ? std::nullopt : member_of("numpy.ndarray", tree[0].text);
  if (written) arguments.positional.insert(arguments.positional.begin(), object);
  return call(written ? *written : method(), std::move(arguments));
}

Arguments Evaluator::arguments_of(const Tree& call) {
  Arguments arguments;
  for (const Tree& argument : std::span(call.parts).subspan(1)) {
    if (argument.is(Kind::Keyword)) {
      arguments.keywords.emplace_back(argument.text, evaluate(argument[0]));
      continue;
    }
    for (Value& value : evaluate_items({&argument, 1}))
      arguments.positional.push_back(std::move(value));
  }
  return arguments;
}

Value Evaluator::call(const Value& callee, Arguments arguments) {
  if (const Primitive* primitive = callee.as<Primitive>())
    return call_primitive(*this, *primitive, std::move(arguments));
  if (callee.is<DType>() && arguments.positional.size() == 1 && arguments.keywords.empty()) {
    Value value = arguments.positional[0];
    if (!value.is_numeric()) value = {new_array(context, stacked(context, value))};
    return call(lang_members().at("cast"), {{value, callee}});
  }
  if (!callee.is<const Function*>()) context.mismatch("what is called", "a function", callee);
  const Function& function = **callee.as<const Function*>();
  return apply(function, bind(function, std::move(arguments)));
}

Values Evaluator::bind(const Function& function, Arguments arguments) {
  std::vector<Formal> formals;
  for (const Tree& parameter : (*function.tree)[0].parts) {
    const bool is_optional = !function.defaults[formals.size()].is<Absent>();
    formals.push_back({parameter.text, parameter.kind, is_optional});
  }
  // The library's `sum_` is its users' `sum`.
  std::string_view name = function.tree->text;
  if (name.ends_with('_') &&
      find_builtin(python_builtins(), name.substr(0, name.size() - 1)) != nullptr)
    name.remove_suffix(1);
  Values values = bind_arguments(context, name, formals, std::move(arguments));
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].is<Absent>()) values[i] = function.defaults[i];
  }
  return values;
}

Value Evaluator::apply(const Function& function, const Values& values) {
  const std::vector<Tree>& parameters = (*function.tree)[0].parts;
  const auto count = index_of(parameters, Kind::KeywordParameter, &Tree::kind);
  const auto forward = [&](Values positional) {
    positional.insert(positional.end(), values.begin() + count, values.end());
    return inline_call(function, positional);
  };
  const auto backward = [&](Values positional) {
    const Pushed<const Function*> within(differentiating_, {&function});
    Arguments arguments{std::move(positional)};
    for (std::size_t i = count; i < values.size(); ++i)
      arguments.keywords.emplace_back(parameters[i].text, values[i]);
    return call({function.gradient}, std::move(arguments));
  };
  const auto body = [&] {
    if (function.gradient == nullptr || contains(differentiating_, &function))
      return inline_call(function, values);
    return with_gradient_rule(context, function.tree->text,
                              {values.begin(), values.begin() + count}, forward, backward);
  };
  return is_overridden(*this, function) ? with_call_site(*this, function, values, body) : body();
}

Value Evaluator::inline_call(const Function& function, const Values& values) {
  const Tree& tree = *function.tree;
  if (contains(running_, &tree)) {
    context.refuse(
        quoted(tree.text) +
        " calls itself, and recursion is not supported, as every call is inlined; write a loop");
  }
  Frame frame{function.scope, function.scope->in_library};
  if (frame.in_library && frame_ != nullptr) {
    const bool enters = !frame_->in_library;
    frame.caller = enters ? context.place.span : frame_->caller;
    frame.callee = enters ? tree.text : frame_->callee;
  }
  const Effects& locals = effects(tree[1]);
  for (const auto* names : {&locals.bound, &locals.augmented}) {
    for (const std::string& name : *names) frame.variables[name] = {Unusable{"has no value yet"}};
  }
  for (std::size_t i = 0; i < values.size(); ++i) frame.variables[tree[0][i].text] = values[i];

  const Pushed<const Tree*> running(running_, {&tree});
  const Override<Frame*> within(frame_, context.keep(std::move(frame)));
  const Exit exit = run(tree[1]);
  if (exit.continues.variables || exit.breaks.variables) {
    context.refuse(quoted(tree.text) + " has a " +
                   quoted(exit.breaks.variables ? "break" : "continue") + " outside any loop");
  }
  // An inner function or a generator may outlive the call.
  for (const Variables& then : std::exchange(frame_->at_returns, {})) {
    for (auto& [name, value] : frame_->variables) {
      if (const auto found = then.find(name); found == then.end() || found->second != value)
        value = {Unusable{"depends on which `return` its function took; return it too"}};
    }
  }
  if (!exit.returned) return {None()};
  return merged(context, context.planned(exit.goes_on), {None()}, *exit.returned);
}

}  // namespace opwright::elaboration
