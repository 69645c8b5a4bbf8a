#include <algorithm>
#include <array>
#include <charconv>

#include "elaborate/builtins.h"
#include "elaborate/growing_lists.h"
#include "elaborate/merging.h"
#include "elaborate/operands.h"
#include "elaborate/operators.h"
#include "elaborate/sequences.h"
#include "elaborate/sorting.h"

namespace opwright::elaboration {
namespace {

Value range(const BuiltinCall& call) {
  if (call[0].sequence() != nullptr)
    call.context.mismatch("a range's bound", "an integer (for a shape, write `grid(*shape)`)",
                          call[0]);
  if (call[1].is<Absent>())
    return {range_of(call.context, 0, integer_of(call.context, call[0], "the end of a range"), 1)};
  const Expr start = call.integer(0);
  const Expr stop = call.integer(1);
  return {range_of(call.context, start, stop, call[2].is<Absent>() ? 1 : call.integer(2))};
}

Value length(const BuiltinCall& call) {
  const Value& object = call[0];
  if (object.is<Iterator*>())
    call.context.mismatch(call.what(0), "a tuple, a list, a range or an array", object);
  if (object.is<Text>()) {
    const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
    return integer_value(
        std::ranges::count_if(string_of(call.context, object, call.what(0)), starts_character));
  }
  const Expr count = length_of(call.context, object);
  return {object.array() != nullptr ? computed_integer(count) : python_number(count)};
}

Value zip(const BuiltinCall& call) {
  Values parts;
  for (const Value& iterable : call.rest(0)) parts.push_back(call.evaluator.indexable(iterable));
  for (std::size_t k = 1; call.flag(1) && k < parts.size(); ++k) {
    const Expr first = length_of(call.context, parts[0]);
    const Expr other = length_of(call.context, parts[k]);
    call.context.check(ne(first, other), ErrorKind::Value,
                       "a strict `zip` needs equal lengths, but it is given " + shown(first) +
                           " and " + shown(other));
  }
  return call.evaluator.iterator(Iterator::Kind::Zip, std::move(parts));
}

Value enumerate(const BuiltinCall& call) {
  const Value start{python_number(call.has(1) ? call.integer(1) : 0)};
  return call.evaluator.iterator(Iterator::Kind::Enumerate,
                                 {call.evaluator.indexable(call[0]), start});
}

Value reversed(const BuiltinCall& call) {
  return call.evaluator.iterator(Iterator::Kind::Reversed, {call.evaluator.indexable(call[0])});
}

Value tuple(const BuiltinCall& call) {
  return call.context.tuple(call[0].is<Absent>() ? Values() : call.evaluator.spell_out(call[0]));
}

Value list(const BuiltinCall& call) {
  return call[0].is<Absent>() ? new_list(call.context, {})
                              : list_of(call.context, call.evaluator.collect(call[0], kMaxNetwork));
}

Value slice(const BuiltinCall& call) {
  const auto bound = [&](std::size_t i) { return call.has(i) ? call.integer(i) : Expr(); };
  return {call[1].is<Absent>() ? Slice{.stop = bound(0)} : Slice{bound(0), bound(1), bound(2)}};
}

Value sum(const BuiltinCall& call) {
  const Yields terms = call.evaluator.collect(call[0], 1);
  if (terms.empty() && call.has(1)) return call[1];
  const Value total = fold(call.context, Reduction::Sum, terms, {});
  return call.has(1) ? binary(call.context, "+", call[1], total) : total;
}

void keep_truths(Context& context, Yields& yields) {
  for (Yield& yield : yields) {
    if (!yield.loop) yield.value = bool_value(truth(context, yield.value));
    keep_truths(context, yield.inner);
  }
}

/// `any` is Max, and `all` is Min.
template <Reduction kReduction>
Value quantify(const BuiltinCall& call) {
  const Override<std::size_t> since(call.context.quantified_since, ++call.context.clock);
  Yields yields = call.evaluator.collect(call[0], 1);
  if (yields.empty()) return bool_value(boolean(kReduction == Reduction::Min));
  keep_truths(call.context, yields);
  return fold(call.context, kReduction, yields, {});
}

template <Reduction kReduction>
Value extreme(const BuiltinCall& call) {
  Context& context = call.context;
  if (call.rest(0).empty()) context.fail(ErrorKind::Type, quoted(call.name) + " needs an argument");
  const Value& items = call.rest(0).size() == 1 ? call.rest(0)[0] : call[0];
  if (!call.has(1)) return fold(context, kReduction, call.evaluator.collect(items, 1), call[2]);

  const Reduction position = kReduction == Reduction::Max ? Reduction::ArgMax : Reduction::ArgMin;
  const Winner winner =
      winner_of(context, position, call.evaluator.collect(items, kMaxNetwork, call[1]));
  if (!call[2].is<Absent>())
    return merged(context, context.planned(winner.found), winner.value, call[2]);
  context.check(~winner.found, ErrorKind::Value,
                quoted(call.name) + " with a key has no item to choose; give it `default=`");
  return winner.value;
}

Value sorted(const BuiltinCall& call) {
  return sorted_list(call.context, call.evaluator.collect(call[0], kMaxNetwork, call[1]),
                     call.flag(2), false);
}

Value to_int(const BuiltinCall& call) {
  return call[0].is<Absent>() ? integer_value(0)
                              : Value{converted(call.scalar(0), {DType::Int64, true})};
}

Value to_float(const BuiltinCall& call) {
  if (call[0].is<Absent>()) return real_value(0);
  if (!call[0].is<Text>()) return {converted(call.scalar(0), {DType::Float64, true})};
  const std::string text = string_of(call.context, call[0], call.what(0));
  const char* last = text.data() + text.size();
  double real = 0;
  const auto [end, error] =
      std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), last, real);
  if (error != std::errc() || end != last)
    call.context.fail(ErrorKind::Value, quoted(text) + " is not a number");
  return real_value(real);
}

Value to_bool(const BuiltinCall& call) {
  return bool_value(call[0].is<Absent>() ? boolean(false) : truth(call.context, call[0]));
}

/// Keeps the dtype, but that a bool becomes an int.
template <Op kOp>
Value numeric(const BuiltinCall& call) {
  return elementwise(call.context, {call[0]}, call.what(0), [&](std::span<const Number> x) {
    Number result = apply_unary(call.context, "+", x[0]);
    if (result.type.dtype != DType::UInt64) result.expr = make(kOp, {result.expr});
    return result;
  });
}

/// A number becomes an int, and an array keeps its dtype.
Value round(const BuiltinCall& call) {
  if (call.view(0).rank() > 0) return numeric<Op::Round>(call);
  const Number nearest = number_of(call.context, numeric<Op::Round>(call), call.what(0));
  return {converted(nearest, {DType::Int64, true})};
}

Value power(const BuiltinCall& call) {
  return binary(call.context, "**", call[0], call[1]);
}

Value divmod(const BuiltinCall& call) {
  return call.context.tuple(
      {binary(call.context, "//", call[0], call[1]), binary(call.context, "%", call[0], call[1])});
}

bool has_type(const Value& value, std::string_view type) {
  if (const Number* scalar = value.as<Number>()) {
    const DType dtype = scalar->type.dtype;
    return type == (is_float(dtype) ? "float" : "int") || (dtype == DType::Bool && type == "bool");
  }
  if (value.sequence() != nullptr || value.is_long_list()) {
    return type == "Sequence" ||
           type == (value.is_long_list() || value.sequence()->is_list ? "list" : "tuple");
  }
  return (type == "Tensor" && value.is<View>()) || (type == "None" && value.is<None>()) ||
         (type == "str" && value.is<Text>()) || (type == "DType" && value.is<DType>()) ||
         (type == "slice" && value.is<Slice>()) || (type == "range" && value.is<Progression>());
}

Value is_instance(const BuiltinCall& call) {
  const std::optional<Annotation> kinds = annotation_of(call.context, call[1]);
  if (!kinds) call.context.mismatch(call.what(1), "a type or a tuple of types", call[1]);
  return bool_value(boolean(std::ranges::any_of(
      kinds->types, [&](const std::string& type) { return has_type(call[0], type); })));
}

template <bool kAsRepr>
Value to_text(const BuiltinCall& call) {
  return {text_of(call.context, call[0], kAsRepr)};
}

/// Only `op.reference` prints.
Value print(const BuiltinCall& /*call*/) {
  return {None()};
}

template <ErrorKind kKind>
Value exception(const BuiltinCall& call) {
  return {Exception{kKind, call[0].is<Absent>() ? std::string(call.name)
                                                : text_of(call.context, call[0], false)}};
}

constexpr auto kBuiltins = std::to_array<Builtin>({
    {"range", "start stop? step?", range},
    {"len", "object", length},
    {"zip", "*iterables strict?", zip},
    {"enumerate", "iterable start?", enumerate},
    {"reversed", "sequence", reversed},
    {"tuple", "iterable?", tuple},
    {"list", "iterable?", list},
    {"slice", "start stop? step?", slice},
    {"sum", "iterable start?", sum},
    {"any", "iterable", quantify<Reduction::Max>},
    {"all", "iterable", quantify<Reduction::Min>},
    {"max", "*items key? default?", extreme<Reduction::Max>},
    {"min", "*items key? default?", extreme<Reduction::Min>},
    {"sorted", "iterable * key? reverse?", sorted},
    {"int", "x?", to_int},
    {"float", "x?", to_float},
    {"bool", "x?", to_bool},
    {"abs", "x", numeric<Op::Abs>},
    {"round", "x", round},
    {"pow", "base exp", power},
    {"divmod", "x y", divmod},
    {"isinstance", "object type", is_instance},
    {"str", "object", to_text<false>},
    {"repr", "object", to_text<true>},
    {"print", "*objects sep? end? flush?", print},
    {"ValueError", "message?", exception<ErrorKind::Value>},
    {"TypeError", "message?", exception<ErrorKind::Type>},
    {"IndexError", "message?", exception<ErrorKind::Index>},
    {"ZeroDivisionError", "message?", exception<ErrorKind::ZeroDivision>},
});

}  // namespace

std::span<const Builtin> python_builtins() {
  return kBuiltins;
}

}  // namespace opwright::elaboration
