#include "elaborate/operators.h"

#include <algorithm>

#include "elaborate/builtins.h"
#include "elaborate/operands.h"
#include "elaborate/reductions.h"

namespace opwright::elaboration {
namespace {

[[noreturn]] void refuse_operands(const Context& context, std::string_view operation,
                                  const Value& a, const Value& b) {
  context.require_usable(a, "the left operand");
  context.require_usable(b, "the right operand");
  context.fail(ErrorKind::Type,
               quoted(operation) + " does not apply to " + describe(a) + " and " + describe(b));
}

Value arithmetic(Context& context, std::string_view operation, const Value& a, const Value& b) {
  return elementwise(context, {a, b}, "an operand", [&](std::span<const Number> operands) {
    return apply_binary(context, operation, operands[0], operands[1]);
  });
}

Value repeated(Context& context, const Sequence& sequence, const Value& count) {
  constexpr std::string_view kWhat = "the number of times that a tuple or a list is repeated";
  const std::int64_t times =
      sequence.items.empty() ? 0 : fixed(context, integer_of(context, count, kWhat), kWhat);
  Values items;
  for (std::int64_t k = 0; k < times; ++k) {
    context.spend_on_copying(sequence.items);
    items.insert(items.end(), sequence.items.begin(), sequence.items.end());
  }
  return context.sequence(std::move(items), sequence.is_list);
}

Value product_of_matrices(Context& context, const Value& a, const Value& b) {
  const Field left = field_of(context, a, "the left operand of `@`");
  const Field right = field_of(context, b, "the right operand of `@`");
  if (left.shape.empty() || right.shape.empty()) {
    context.fail(ErrorKind::Value, "`@` needs an axis on each side, but the shapes are " +
                                       shown(left.shape) + " and " + shown(right.shape));
  }
  return element_or_view(context, matrix_product(context, left, right));
}

/// Python's order: the first items that differ decide, and otherwise the lengths.
Expr ordered(Context& context, std::string_view operation, const Sequence& a, const Sequence& b) {
  Expr result = truth(context, arithmetic(context, operation, integer_value(std::ssize(a.items)),
                                          integer_value(std::ssize(b.items))));
  for (std::size_t i = std::min(a.items.size(), b.items.size()); i-- > 0;) {
    const Expr decisive = truth(context, comparison(context, operation, a.items[i], b.items[i]));
    result = select(equal(context, a.items[i], b.items[i]), result, decisive);
  }
  return result;
}

Expr is_member(Context& context, const Value& item, const Value& container) {
  if (const Sequence* sequence = container.sequence()) {
    Expr found = boolean(false);
    for (const Value& other : sequence->items) found = found | equal(context, item, other);
    return found;
  }
  if (const Progression* range = container.as<Progression>()) {
    const Expr offset = integer_of(context, item, "what is looked for in a range") - range->start;
    return eq(offset % range->step, 0) & inside(offset / range->step, range->count);
  }
  if (!container.is<Text>())
    context.mismatch("what follows `in`", "a tuple, a list, a range or a str", container);
  const std::string part = string_of(context, item, "what is looked for in a str");
  return boolean(string_of(context, container, "this str").find(part) != std::string::npos);
}

bool is_singleton(const Value& value) {
  const Number* scalar = value.as<Number>();
  return value.is<None>() || value.is<Ellipsis>() || value.is<DType>() ||
         (scalar != nullptr && !scalar->computed && scalar->type.dtype == DType::Bool);
}

Expr is_same(const Context& context, const Value& a, const Value& b) {
  if (!is_singleton(a) && !is_singleton(b)) {
    context.refuse("`is` compares only with None, True, False or a dtype; use `==`");
  }
  return boolean(a == b);
}

}  // namespace

Value term_of(Context& context, std::string_view sign, const Value& value) {
  return elementwise(
      context, {value}, "the operand of " + quoted(sign),
      [&](std::span<const Number> x) { return apply_unary(context, sign, as_term(x[0])); });
}

Value unary(Context& context, std::string_view operation, const Value& operand) {
  return elementwise(
      context, {operand}, "the operand of " + quoted(operation),
      [&](std::span<const Number> x) { return apply_unary(context, operation, x[0]); });
}

Value binary(Context& context, std::string_view operation, const Value& a, const Value& b) {
  if (a.is_numeric() && b.is_numeric()) {
    return operation == "@" ? product_of_matrices(context, a, b)
                            : arithmetic(context, operation, a, b);
  }
  const Sequence* left = a.sequence();
  const Sequence* right = b.sequence();
  if (operation == "+" && left != nullptr && right != nullptr && left->is_list == right->is_list) {
    Values items = left->items;
    items.insert(items.end(), right->items.begin(), right->items.end());
    return context.sequence(std::move(items), left->is_list);
  }
  if (operation == "*" && left != nullptr && b.is<Number>()) return repeated(context, *left, b);
  if (operation == "*" && right != nullptr && a.is<Number>()) return repeated(context, *right, a);
  if (operation == "+" && a.is<Text>() && b.is<Text>()) {
    return {text_of(context, a, false) + text_of(context, b, false)};
  }
  if (operation == "|" && left == nullptr && right == nullptr) {
    if (std::optional<Annotation> both = annotation_of(context, context.tuple({a, b})))
      return {*std::move(both)};
  }
  refuse_operands(context, operation, a, b);
}

Expr equal(Context& context, const Value& a, const Value& b) {
  const auto nested = context.descend();
  context.require_usable(a, "what is compared");
  context.require_usable(b, "what is compared");
  if (a.is_numeric() && b.is_numeric()) return truth(context, arithmetic(context, "==", a, b));
  const auto names_dtype = [](const Value& value) {
    const Text* text = value.as<Text>();
    const Primitive* type = value.as<Primitive>();
    return (text != nullptr && dtype_named(text->characters)) ||
           (type != nullptr && (type->builtin->name == "int" || type->builtin->name == "float" ||
                                type->builtin->name == "bool"));
  };
  if ((a.is<DType>() && names_dtype(b)) || (b.is<DType>() && names_dtype(a)))
    return boolean(dtype_of(context, a, "a dtype") == dtype_of(context, b, "a dtype"));
  if (a.is<Text>() && b.is<Text>())
    return boolean(string_of(context, a, "this str") == string_of(context, b, "this str"));
  if (a.is_long_list() || b.is_long_list() || (a.is<Progression>() && b.is<Progression>()))
    refuse_operands(context, "==", a, b);
  const Sequence* left = a.sequence();
  const Sequence* right = b.sequence();
  if (left == nullptr || right == nullptr) return boolean(a == b);
  Expr all = boolean(left->is_list == right->is_list && left->items.size() == right->items.size());
  for (std::size_t i = 0; i < left->items.size() && !is_false(all); ++i) {
    all = all & equal(context, left->items[i], right->items[i]);
  }
  return all;
}

Value comparison(Context& context, std::string_view operation, const Value& a, const Value& b) {
  const auto nested = context.descend();
  if (operation == "is") return bool_value(is_same(context, a, b));
  if (operation == "is not") return bool_value(~is_same(context, a, b));
  if (operation == "in") return bool_value(is_member(context, a, b));
  if (operation == "not in") return bool_value(~is_member(context, a, b));
  if (a.is_numeric() && b.is_numeric()) return arithmetic(context, operation, a, b);
  if (operation == "==") return bool_value(equal(context, a, b));
  if (operation == "!=") return bool_value(~equal(context, a, b));
  if (a.sequence() == nullptr || b.sequence() == nullptr) refuse_operands(context, operation, a, b);
  return bool_value(ordered(context, operation, *a.sequence(), *b.sequence()));
}

std::optional<Annotation> annotation_of(Context& context, const Value& value) {
  const auto nested = context.descend();
  if (const Annotation* annotation = value.as<Annotation>()) return *annotation;
  if (value.is<None>()) return Annotation{{"None"}};
  if (const Primitive* primitive = value.as<Primitive>())
    return Annotation{{std::string(primitive->builtin->name)}};
  if (value.sequence() == nullptr) return std::nullopt;
  Annotation all;
  for (const Value& item : value.sequence()->items) {
    const std::optional<Annotation> one = annotation_of(context, item);
    if (!one) return std::nullopt;
    all.types.insert(all.types.end(), one->types.begin(), one->types.end());
  }
  std::ranges::sort(all.types);
  all.types.erase(std::ranges::unique(all.types).begin(), all.types.end());
  return all;
}

Annotation subscript_annotation(Context& context, const Annotation& generic, const Value& index) {
  const std::string name = generic.types.size() == 1 ? generic.types[0] : "";
  const Value given = name == "Optional" ? context.tuple({index, {None()}}) : index;
  Annotation inner = annotation_of(context, given).value_or(Annotation{{"Any"}});
  if (name == "Optional" || name == "Union") return inner;
  const bool is_list = name == "list" || name == "List" || name == "Sequence";
  return {{is_list && inner.types == std::vector<std::string>{"Tensor"} ? "list[Tensor]" : name}};
}

}  // namespace opwright::elaboration
