#include "elaborate/advice.h"
#include "elaborate/builtins.h"
#include "elaborate/evaluator.h"
#include "elaborate/growing_lists.h"
#include "elaborate/indexing.h"
#include "elaborate/merging.h"
#include "elaborate/operands.h"
#include "elaborate/operators.h"
#include "elaborate/sequences.h"
#include "elaborate/sorting.h"

namespace opwright::elaboration {

using syntax::Kind;

Override<Place> Evaluator::at(const Tree& tree) {
  return {context.place, {&tree.span, frame_->caller, frame_->callee}};
}

Value Evaluator::evaluate(const Tree& tree) {
  Value value = evaluate_loosely(tree);
  const auto place = at(tree);
  if (value.is<Unusable>()) context.require_usable(value, quoted(spelling_of(tree)));
  context.spend_on_copying(value);
  return up_to_date(context, std::move(value));
}

Value Evaluator::evaluate_loosely(const Tree& tree) {
  const auto place = at(tree);
  const auto nested = context.descend();
  const auto part = [&](std::size_t i) { return [&, i] { return evaluate(tree[i]); }; };
  switch (tree.kind) {
    case Kind::Name: return look_up(tree.text);
    case Kind::None: return {None()};
    case Kind::Ellipsis: return {Ellipsis()};
    case Kind::Bool: return bool_value(boolean(tree.integer != 0));
    case Kind::Integer:
      return tree.integer < 0 ? Value{Number{tree.integer, {DType::UInt64}}}
                              : integer_value(tree.integer);
    case Kind::Real: return real_value(tree.real);
    case Kind::String: return {Text(tree.text)};
    case Kind::Bytes: return {Table{&tree.text}};
    case Kind::Format: return format(tree);
    case Kind::Tuple: return context.tuple(evaluate_items(tree.parts));
    case Kind::List: return new_list(context, evaluate_items(tree.parts));
    case Kind::Set: context.refuse("a set may only follow `in`; use a tuple");
    case Kind::Starred: context.refuse("`*` unpacks only in a tuple, a list, an index or a call");
    case Kind::Unary:
      return tree.text == "not" ? bool_value(~test(tree[0]))
                                : unary(context, tree.text, evaluate(tree[0]));
    case Kind::Binary: {
      const Value left = evaluate(tree[0]);
      return binary(context, tree.text, left, evaluate(tree[1]));
    }
    case Kind::Logical: {
      const Value left = evaluate(tree[0]);
      const Expr holds = truth(context, left);
      return either(tree.text == "and" ? holds : ~holds, part(1), [&] { return left; });
    }
    case Kind::Comparison: return compare(tree, evaluate(tree[0]), 1, nullptr);
    case Kind::Conditional: return either(test(tree[0]), part(1), part(2));
    case Kind::Call: refuse_call_of_property(tree[0]); return call(tree);
    case Kind::Attribute: return attribute(evaluate(tree[0]), tree);
    case Kind::Subscript: {
      const Value object = evaluate(tree[0]);
      return subscript(object, evaluate(tree[1]), tree);
    }
    case Kind::Slice: return slice(tree);
    case Kind::Generator: return generator(tree);
    case Kind::ListComprehension: return list_of(context, collect(generator(tree), kMaxNetwork));
    case Kind::Function: return define(tree);
    case Kind::Unsupported: context.refuse(tree.text);
    default: internal_error("a statement stands for an expression");
  }
}

Values Evaluator::evaluate_items(std::span<const Tree> items) {
  Values values;
  for (const Tree& item : items) {
    if (!item.is(Kind::Starred)) {
      values.push_back(evaluate(item));
      continue;
    }
    const auto place = at(item);
    for (Value& value : spell_out(evaluate(item[0]))) values.push_back(std::move(value));
  }
  return values;
}

Value Evaluator::look_up(const std::string& name) {
  for (const Frame* frame = frame_; frame != nullptr; frame = frame->parent) {
    const auto found = frame->variables.find(name);
    if (found == frame->variables.end()) continue;
    const Imported* import = found->second.as<Imported>();
    return import == nullptr ? found->second : imported(import->module, import->name);
  }
  if (const Builtin* builtin = find_builtin(python_builtins(), name)) return {Primitive{builtin}};
  if (member_of("opwright.lang", name)) {
    context.refuse(quoted(name) + " is not defined; import it from opwright.lang");
  }
  std::vector<std::string_view> known;
  for (const Frame* frame = frame_; frame != nullptr; frame = frame->parent) {
    context.spend(frame->variables.size() / 4);
    for (const auto& [other, value] : frame->variables) known.push_back(other);
  }
  const std::string advice = advice_on_spelling(name, known);
  context.refuse(quoted(name) + " is not defined" +
                 (advice.empty() ? ", or is not part of the language" : advice));
}

/// `x.size(0)` is PyTorch's, and `x.shape()` a slip that is as common.
void Evaluator::refuse_call_of_property(const Tree& callee) {
  if (!callee.is(Kind::Attribute) || (callee.text != "size" && callee.text != "shape")) return;
  if (!evaluate(callee[0]).is_numeric()) return;
  const std::string array = spelling_of(callee[0]);
  context.fail(ErrorKind::Type, quoted(spelling_of(callee)) + " is not a function; write " +
                                    quoted(array + ".shape") + ", or " +
                                    quoted(array + ".shape[k]") + " for one axis");
}

Value Evaluator::format(const Tree& tree) {
  Text text;
  for (const Tree& part : tree.parts) {
    text =
        std::move(text) +
        (part.is(Kind::String) ? part.text : text_of(context, evaluate(part[0]), part.text == "r"));
  }
  return {text};
}

Value Evaluator::slice(const Tree& tree) {
  const auto bound = [&](const Tree& part) {
    const Value value = part.is(Kind::Absent) ? Value{None()} : evaluate(part);
    return value.is<None>() ? Expr() : integer_of(context, value, "a slice's bound");
  };
  return {Slice{bound(tree[0]), bound(tree[1]), bound(tree[2])}};
}

Value Evaluator::compare(const Tree& tree, const Value& left, std::size_t link, Values* operands) {
  const std::string& operation = tree[link].text;
  const Tree& operand = tree[link][0];
  const bool is_set = operand.is(Kind::Set) && operation.ends_with("in");
  const Value right = is_set ? context.tuple(evaluate_items(operand.parts)) : evaluate(operand);
  if (operands != nullptr) operands->push_back(right);
  Value result = comparison(context, operation, left, right);
  if (link + 1 == tree.parts.size()) return result;
  return either(
      truth(context, result), [&] { return compare(tree, right, link + 1, operands); },
      [] { return bool_value(boolean(false)); });
}

Value Evaluator::attribute(const Value& object, const Tree& tree) {
  if (const Namespace* module = object.as<Namespace>()) return imported(module->name, tree.text);
  // As in `np.add.at`.
  if (object.is<const Function*>() && tree[0].is(Kind::Attribute)) {
    if (const Value base = evaluate(tree[0][0]); base.is<Namespace>())
      return imported(base.as<Namespace>()->name + "." + tree[0].text, tree.text);
  }
  if (std::optional<Value> value = attribute_of(context, object, tree.text))
    return *std::move(value);
  context.refuse(quoted(spelling_of(tree[0])) + " is " + describe(object) + ", which has no " +
                 quoted(tree.text) + " in the language" +
                 (object.is_numeric() ? advice_on_attribute(tree.text, array_attributes()) : ""));
}

Value Evaluator::subscript(const Value& object, const Value& index, const Tree& tree) {
  const std::string name = spelling_of(tree[0]);
  if (object.is_numeric()) {
    const View array = view_of(context, object, name);
    return index_array(context, array, without_masks(array, index, name), name);
  }
  const Primitive* primitive = object.as<Primitive>();
  const bool is_generic = primitive != nullptr && (primitive->builtin->name == "list" ||
                                                   primitive->builtin->name == "tuple");
  if (is_generic || object.is<Annotation>()) {
    return {subscript_annotation(context, *annotation_of(context, object), index)};
  }
  return subscript_sequence(context, object, index, name);
}

Expr Evaluator::test(const Tree& tree) {
  const auto place = at(tree);
  if (!tree.is(Kind::Logical)) return context.planned(truth(context, evaluate(tree)));
  const auto nested = context.descend();
  const bool is_and = tree.text == "and";
  const Expr left = test(tree[0]);
  const Expr undecided = is_and ? left : ~left;
  Expr right = boolean(!is_and);
  if (is_true(undecided)) return test(tree[1]);
  if (!is_false(undecided)) under(undecided, [&] { right = test(tree[1]); });
  return context.planned(is_and ? left & right : left | right);
}

bool Evaluator::under(const Expr& condition, const Action& action) {
  const Pushed<Expr> assumed(context.conditions, is_true(condition) ? Exprs() : Exprs{condition});
  try {
    action();
    return true;
  } catch (const Unreachable&) {
    return false;
  } catch (const Error&) {
    // The fault may lie in text that this call's sizes never reach.
    context.try_deciding(condition);
    throw;
  }
}

Value Evaluator::either(const Expr& condition, const std::function<Value()>& then,
                        const std::function<Value()>& otherwise) {
  const Expr holds = context.planned(condition);
  if (holds->op == Op::Constant) return is_true(holds) ? then() : otherwise();
  Value a;
  Value b;
  const bool has_a = under(holds, [&] { a = then(); });
  const bool has_b = under(~holds, [&] { b = otherwise(); });
  if (!has_a && !has_b) throw Unreachable();
  return has_a && has_b ? merged(context, holds, a, b) : has_a ? a : b;
}

}  // namespace opwright::elaboration
