#include "elaborate/operands.h"

#include <fmt/core.h>

#include <algorithm>

#include "elaborate/builtins.h"

namespace opwright::elaboration {

View view_of(Context& context, const Value& value, std::string_view what) {
  if (const View* view = value.array()) return *view;
  if (const Number* scalar = value.as<Number>()) return new_array(context, {{}, *scalar});
  context.mismatch(what, "an array", value);
}

Field field_of(Context& context, const Value& value, std::string_view what) {
  if (const Number* scalar = value.as<Number>()) return {{}, as_operand(*scalar)};
  if (const View* view = value.array()) return read_array(context, *view);
  context.mismatch(what, "a number or an array", value);
}

Number number_of(Context& context, const Value& value, std::string_view what) {
  if (!value.is_scalar()) context.mismatch(what, "one number", value);
  return as_operand(field_of(context, value, what).element);
}

Expr integer_of(Context& context, const Value& value, std::string_view what) {
  if (!value.is_numeric()) context.mismatch(what, "an integer", value);
  const Number scalar = number_of(context, value, what);
  if (is_float(scalar.type.dtype))
    context.mismatch(what, "an integer (use `//` or `int(...)`)", value);
  return cast(DType::Int64, scalar.expr);
}

Exprs integers_of(Context& context, const Value& value, std::string_view what) {
  if (value.sequence() == nullptr) return {integer_of(context, value, what)};
  return mapped(value.sequence()->items,
                [&](const Value& item) { return integer_of(context, item, what); });
}

DType dtype_of(const Context& context, const Value& value, std::string_view what) {
  if (const DType* dtype = value.as<DType>()) return *dtype;
  if (const Text* text = value.as<Text>()) {
    if (const std::optional<DType> dtype = dtype_named(text->characters)) return *dtype;
    if (text->characters == "int" || text->characters == "float")
      return text->characters == "int" ? DType::Int64 : DType::Float64;
    context.fail(ErrorKind::Type,
                 "there is no dtype '" + *text +
                     "' here; there are bool, int8 to int64, uint8 to uint64, bfloat16, and "
                     "float16 to float64");
  }
  if (const Primitive* primitive = value.as<Primitive>()) {
    const std::string_view name = primitive->builtin->name;
    if (name == "int") return DType::Int64;
    if (name == "float") return DType::Float64;
    if (name == "bool") return DType::Bool;
  }
  context.mismatch(what,
                   value.is<Number>() ? "a dtype (a shape is one tuple, as in `zeros((3, 4))`)"
                                      : "a dtype, such as `float32` or `x.dtype`",
                   value);
}

std::string string_of(const Context& context, const Value& value, std::string_view what) {
  const Text* text = value.as<Text>();
  if (text == nullptr) context.mismatch(what, "a str", value);
  for (const Expr& detail : text->details) context.try_unrolling(detail);
  if (!text->details.empty()) {
    context.refuse(
        fmt::format("{} holds a run-time value, so it can serve only as a message", what));
  }
  return text->characters;
}

Expr truth(Context& context, const Value& value) {
  context.require_usable(value, "the condition");
  if (const View* view = value.array(); view != nullptr && view->rank() > 0) {
    context.fail(ErrorKind::Type, "a condition must be one value, but this is " + describe(value) +
                                      "; use `.any()` or `.all()`, or `where`, `&` and `|`");
  }
  if (value.is_numeric()) return truth_of(number_of(context, value, "the condition"));
  if (value.is_long_list()) return lt(0, value.as<View>()->shape[0]);
  if (const Progression* range = value.as<Progression>()) return lt(0, range->count);
  if (const Sequence* sequence = value.sequence()) return boolean(!sequence->items.empty());
  if (const Text* text = value.as<Text>()) return boolean(!text->characters.empty());
  if (const Table* table = value.as<Table>()) return boolean(!table->bytes->empty());
  return boolean(!value.is<None>());
}

std::int64_t fixed(Context& context, const Expr& e, std::string_view what) {
  if (e->op == Op::Constant) return e->value.integer;
  context.try_unrolling(e);
  if (!context.sizes.knows(e)) {
    context.refuse(
        fmt::format("{} must be known when the op is compiled, but it depends on a "
                    "loop's variable or on a tensor's values",
                    what));
  }
  return context.sizes.exact(cast(DType::Int64, e));
}

std::size_t axis_of(Context& context, const Expr& given, std::size_t rank) {
  const std::int64_t along = fixed(context, given, "an axis");
  const auto count = static_cast<std::int64_t>(rank);
  if (along < -count || along >= count) {
    context.fail(ErrorKind::Value, fmt::format("axis {} is out of range for an array of {}", along,
                                               counted(rank, "axis", "axes")));
  }
  return along < 0 ? along + count : along;
}

Value value_of(Context& context, const Field& field) {
  return field.shape.empty() ? Value{field.element} : Value{new_array(context, field)};
}

Value element_or_view(Context& context, const View& view) {
  return view.rank() == 0 ? Value{read_array(context, view).element} : Value{view};
}

Value elementwise(Context& context, const Values& operands, std::string_view what,
                  const std::function<Number(std::span<const Number>)>& function) {
  std::vector<Field> fields;
  Exprs shape;
  for (const Value& operand : operands) {
    fields.push_back(field_of(context, operand, what));
    shape = broadcast_shape(context, shape, fields.back().shape);
  }
  std::vector<Number> elements;
  for (const Field& field : fields) elements.push_back(broadcast_element(context, field, shape));
  Number element;
  {
    const Pushed<Loop> over(context.loops, context.loops_over(shape));
    element = function(elements);
  }
  if (std::ranges::all_of(operands, &Value::is<Number>)) return {element};
  const View result = new_array(context, {shape, element});
  result.buffer->is_scalar = shape.empty();
  return {result};
}

Text text_of(Context& context, const Value& value, bool as_repr) {
  const auto nested = context.descend();
  context.require_usable(value, "a value in this text");
  if (const Text* text = value.as<Text>()) {
    context.spend(text->characters.size() / 16);
    return as_repr ? "'" + *text + "'" : *text;
  }
  if (const DType* dtype = value.as<DType>()) return shown(*dtype);
  if (value.is_scalar()) return shown(number_of(context, value, "the value").expr);
  const Sequence* sequence = value.sequence();
  if (sequence == nullptr) return describe(value);
  Text text = sequence->is_list ? "[" : "(";
  for (std::size_t i = 0; i < sequence->items.size(); ++i) {
    text = std::move(text) + (i > 0 ? ", " : "") + text_of(context, sequence->items[i], true);
  }
  return text + (sequence->is_list ? "]" : sequence->items.size() == 1 ? ",)" : ")");
}

}  // namespace opwright::elaboration
