#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/variables.h"
#include "elaborate/bit_casts.h"
#include "elaborate/builtins.h"
#include "elaborate/growing_lists.h"
#include "elaborate/operands.h"
#include "elaborate/operators.h"
#include "elaborate/reductions.h"
#include "elaborate/sequences.h"
#include "elaborate/sorting.h"

namespace opwright::elaboration {
namespace {

/// Takes `f(2, 3)` and `f((2, 3))` alike.
Exprs spread_integers(const BuiltinCall& call, std::size_t i) {
  return integers_of(call.context, call.rest(i).size() == 1 ? call.rest(i)[0] : call[i],
                     call.what(i));
}

std::vector<std::size_t> distinct_axes(const BuiltinCall& call, const Exprs& given,
                                       std::size_t rank) {
  std::vector<std::size_t> chosen;
  for (const Expr& e : given) {
    chosen.push_back(axis_of(call.context, e, rank));
    if (std::ranges::count(chosen, chosen.back()) > 1) {
      call.context.fail(ErrorKind::Value,
                        quoted(call.name) + " is given an axis twice: " + shown(given));
    }
  }
  return chosen;
}

/// From a method's `axis` and `keepdims`.
ReducedAxes reduced_axes(const BuiltinCall& call, std::size_t rank) {
  ReducedAxes over{std::vector<bool>(rank, !call.has(1)), call.flag(2)};
  if (!call.has(1)) return over;
  for (const std::size_t k :
       distinct_axes(call, integers_of(call.context, call[1], call.what(1)), rank))
    over.removed[k] = true;
  return over;
}

template <Reduction kReduction>
Value reduction(const BuiltinCall& call) {
  const Field field = read_array(call.context, call.view(0));
  const ReducedAxes over = reduced_axes(call, field.shape.size());
  return element_or_view(call.context, kReduction >= Reduction::ArgMax
                                           ? position_of_best(call.context, field, kReduction, over)
                                           : reduce_array(call.context, field, kReduction, over));
}

template <Reduction kReduction>
Value quantify_array(const BuiltinCall& call) {
  Field field = call.field(0);
  field.element = cast_to(call.context, field.element, DType::Bool);
  return element_or_view(call.context, reduce_array(call.context, field, kReduction,
                                                    reduced_axes(call, field.shape.size())));
}

Value mean(const BuiltinCall& call) {
  const Field field = call.field(0);
  return element_or_view(call.context,
                         mean_of(call.context, field, reduced_axes(call, field.shape.size())));
}

Value argsort_method(const BuiltinCall& call) {
  const Field keys = call.field(0);
  const std::size_t along =
      axis_of(call.context, call.has(1) ? call.integer(1) : -1, keys.shape.size());
  return {sort_by_stage(call.context, keys, {axis(along), {DType::Int64}}, along, call.flag(2))};
}

Value get(const BuiltinCall& call) {
  const View view = call.view(0);
  const Exprs index = integers_of(call.context, call[1], call.what(1));
  if (index.size() != view.rank()) {
    call.context.fail(ErrorKind::Index, "`get` needs an index for each axis of the shape " +
                                            shown(view.shape) + ", but it is given " +
                                            std::to_string(index.size()) +
                                            "; give them as one tuple: `x.get((i, j), fill)`");
  }
  return {element_or(call.context, view, index,
                     call[2].is<Absent>() ? python_number(0) : call.scalar(2))};
}

Value reshape(const BuiltinCall& call) {
  return {reshaped(call.context, call.view(0), spread_integers(call, 1))};
}

View reversed_axes(const View& view) {
  std::vector<std::size_t> order = iota<std::size_t>(view.rank());
  std::ranges::reverse(order);
  return transposed(view, order);
}

View swapped_axes(Context& context, const View& view, const Expr& a, const Expr& b) {
  std::vector<std::size_t> order = iota<std::size_t>(view.rank());
  const std::size_t first = axis_of(context, a, view.rank());
  std::swap(order[first], order[axis_of(context, b, view.rank())]);
  return transposed(view, order);
}

Value transpose(const BuiltinCall& call) {
  const View view = call.view(0);
  if (call.rest(1).empty() || call.rest(1)[0].is<None>()) return {reversed_axes(view)};
  const Exprs given = spread_integers(call, 1);
  if (given.size() != view.rank()) {
    call.context.fail(ErrorKind::Value, "`transpose` needs each axis of the shape " +
                                            shown(view.shape) + " once, but it is given " +
                                            shown(given));
  }
  return {transposed(view, distinct_axes(call, given, view.rank()))};
}

Value swapaxes(const BuiltinCall& call) {
  return {swapped_axes(call.context, call.view(0), call.integer(1), call.integer(2))};
}

Value squeeze(const BuiltinCall& call) {
  const View view = call.view(0);
  const std::vector<std::size_t> chosen =
      call.has(1)
          ? distinct_axes(call, integers_of(call.context, call[1], call.what(1)), view.rank())
          : iota<std::size_t>(view.rank());
  Exprs shape;
  Exprs at;
  for (std::size_t k = 0; k < view.rank(); ++k) {
    const Expr is_one = eq(view.shape[k], 1);
    const bool goes =
        call.has(1) ? contains(chosen, k) : fixed(call.context, is_one, "which sizes are 1") != 0;
    if (goes)
      call.context.check(
          ~is_one, ErrorKind::Value,
          "cannot squeeze axis " + std::to_string(k) + " of the shape " + shown(view.shape));
    at.push_back(goes ? 0 : axis(shape.size()));
    if (!goes) shape.push_back(view.shape[k]);
  }
  View result = view.mapped(std::move(shape), at);
  result.contiguous = view.contiguous;
  return {result};
}

Value copy(const BuiltinCall& call) {
  return {new_array(call.context, read_array(call.context, call.view(0)))};
}

Value flatten(const BuiltinCall& call) {
  const View dense = *copy(call).array();
  return {reshaped(call.context, dense, {product_of(dense.shape)})};
}

Value astype(const BuiltinCall& call) {
  const Field field = call.field(0);
  return {
      new_array(call.context, {field.shape, cast_to(call.context, field.element, call.dtype(1))})};
}

Value view_bits(const BuiltinCall& call) {
  const Values& given = call.rest(1);
  if (given.size() != 1 || given[0].is<Number>() || given[0].sequence() != nullptr) {
    call.context.fail(ErrorKind::Type,
                      "`view` takes the bits as another dtype; for another shape, write "
                      "`x.reshape(...)`");
  }
  const View source = call.view(0);
  const Field field = read_array(call.context, source);
  const Number element =
      reinterpreted(call.context, field.element, dtype_of(call.context, given[0], call.what(1)));
  if (call[0].is<Number>()) return {element};
  return {ambiguous_copy(call.context, {field.shape, element}, {source},
                         "it shares its bits with an array of another dtype. Call `.copy()` before "
                         "and after `.view`")};
}

constexpr auto kArrayMethods = std::to_array<Builtin>({
    {"sum", "self axis? keepdims?", reduction<Reduction::Sum>},
    {"prod", "self axis? keepdims?", reduction<Reduction::Product>},
    {"max", "self axis? keepdims?", reduction<Reduction::Max>},
    {"min", "self axis? keepdims?", reduction<Reduction::Min>},
    {"argmax", "self axis? keepdims?", reduction<Reduction::ArgMax>},
    {"argmin", "self axis? keepdims?", reduction<Reduction::ArgMin>},
    {"any", "self axis? keepdims?", quantify_array<Reduction::Max>},
    {"all", "self axis? keepdims?", quantify_array<Reduction::Min>},
    {"mean", "self axis? keepdims?", mean},
    {"argsort", "self axis? reverse?", argsort_method},
    {"get", "self index fill?", get},
    {"reshape", "self *shape", reshape},
    {"transpose", "self *axes", transpose},
    {"swapaxes", "self axis1 axis2", swapaxes},
    {"squeeze", "self axis?", squeeze},
    {"copy", "self", copy},
    {"flatten", "self", flatten},
    {"astype", "self dtype", astype},
    {"view", "self *dtype", view_bits},
});

Value count(const BuiltinCall& call) {
  Expr total = 0;
  for (const Value& item : call.rest(0))
    total = total + cast(DType::Int64, equal(call.context, item, call[1]));
  return {python_number(total)};
}

Value index(const BuiltinCall& call) {
  Expr first = -1;
  for (std::int64_t k = std::ssize(call.rest(0)); k-- > 0;)
    first = select(equal(call.context, call.rest(0)[k], call[1]), k, first);
  call.context.check(
      lt(first, 0), ErrorKind::Value,
      text_of(call.context, call[1], true) + " is not in " + text_of(call.context, call[0], true));
  return {python_number(first)};
}

Values& items_of(const BuiltinCall& call) {
  return items_to_change(call.context, *call[0].sequence());
}

Value append(const BuiltinCall& call) {
  grow_if_needed(call.context, *call[0].sequence(), call[1]);
  items_of(call).push_back(call[1]);
  return {None()};
}

Value extend_list(const BuiltinCall& call) {
  for (Value& item : call.evaluator.spell_out(call[1])) {
    grow_if_needed(call.context, *call[0].sequence(), item);
    items_of(call).push_back(std::move(item));
  }
  return {None()};
}

Value insert(const BuiltinCall& call) {
  Values& items = items_of(call);
  const std::int64_t given = fixed(call.context, call.integer(1), call.what(1));
  const std::int64_t size = std::ssize(items);
  call.context.spend(items.size() / 16);
  items.insert(items.begin() + std::clamp<std::int64_t>(given < 0 ? given + size : given, 0, size),
               call[2]);
  return {None()};
}

Value pop_list(const BuiltinCall& call) {
  Values& items = items_of(call);
  const std::int64_t given = call.has(1) ? fixed(call.context, call.integer(1), call.what(1)) : -1;
  Value item = subscript_sequence(call.context, call[0], integer_value(given), "the list");
  items.erase((given < 0 ? items.end() : items.begin()) + given);
  return item;
}

Value reverse(const BuiltinCall& call) {
  std::ranges::reverse(items_of(call));
  return {None()};
}

Value sort_list(const BuiltinCall& call) {
  const Yields yields = call.evaluator.collect(call[0], 1, call[1]);
  const Values sorted =
      call.evaluator.spell_out(sorted_list(call.context, yields, call.flag(2), false));
  items_of(call) = sorted;
  return {None()};
}

Value copy_list(const BuiltinCall& call) {
  return call.context.sequence(call.rest(0), call[0].sequence()->is_list);
}

constexpr auto kSequenceMethods = std::to_array<Builtin>({
    {"count", "self value", count},
    {"index", "self value", index},
    {"append", "self item", append},
    {"extend", "self iterable", extend_list},
    {"insert", "self index item", insert},
    {"pop", "self index?", pop_list},
    {"reverse", "self", reverse},
    {"sort", "self * key? reverse?", sort_list},
    {"copy", "self", copy_list},
});

/// Changes the case of ASCII letters.
template <char kFrom, char kTo>
Value recase(const BuiltinCall& call) {
  std::string text = string_of(call.context, call[0], call.what(0));
  for (char& c : text) {
    if (c >= kFrom && c < kFrom + 26) c = static_cast<char>(c - kFrom + kTo);
  }
  return {Text(text)};
}

template <bool kAtStart>
Value has_affix(const BuiltinCall& call) {
  const std::string text = string_of(call.context, call[0], call.what(0));
  const std::string affix = string_of(call.context, call[1], call.what(1));
  return bool_value(boolean(kAtStart ? text.starts_with(affix) : text.ends_with(affix)));
}

constexpr auto kTextMethods = std::to_array<Builtin>({
    {"lower", "self", recase<'A', 'a'>},
    {"upper", "self", recase<'a', 'A'>},
    {"startswith", "self prefix", has_affix<true>},
    {"endswith", "self suffix", has_affix<false>},
});

std::optional<Value> property_of_array(Context& context, const View& view, std::string_view name) {
  if (name == "shape") return context.tuple_of_sizes(view.shape);
  if (name == "ndim") return integer_value(std::ssize(view.shape));
  if (name == "size") return Value{computed_integer(product_of(view.shape))};
  if (name == "dtype") return Value{view.type().dtype};
  if (name == "T") return Value{reversed_axes(view)};
  if (name == "mT") return Value{swapped_axes(context, view, -1, -2)};
  return std::nullopt;
}

std::optional<Value> property_of_dtype(DType dtype, std::string_view name) {
  if (name == "name") return Value{shown(dtype)};
  if (name == "type") return Value{dtype};
  if (name == "itemsize") return integer_value(bytes_of(dtype));
  if (name != "kind") return std::nullopt;
  return Value{Text(is_float(dtype)      ? "f"
                    : is_unsigned(dtype) ? "u"
                    : is_integer(dtype)  ? "i"
                                         : "b")};
}

std::optional<Value> limit_of(DType dtype, std::string_view name) {
  if (!is_float(dtype)) {
    if (name != "min" && name != "max") return std::nullopt;
    if (dtype == DType::UInt64 && name == "max") return Value{Number{-1, {dtype}}};
    return integer_value(name == "min" ? limits_of(dtype).first : limits_of(dtype).second);
  }
  const int fraction_bits = dtype == DType::Float64   ? 52
                            : dtype == DType::Float32 ? 23
                            : dtype == DType::Float16 ? 10
                                                      : 7;
  const int highest_exponent = (1 << (8 * bytes_of(dtype) - fraction_bits - 2)) - 1;
  const double epsilon = std::ldexp(1.0, -fraction_bits);
  const double highest = std::ldexp(2 - epsilon, highest_exponent);
  if (name == "eps") return real_value(epsilon);
  if (name == "tiny") return real_value(std::ldexp(1.0, 1 - highest_exponent));
  if (name == "max" || name == "min") return real_value(name == "max" ? highest : -highest);
  return std::nullopt;
}

}  // namespace

std::optional<Value> attribute_of(Context& context, const Value& object, std::string_view name) {
  if (const Limits* limits = object.as<Limits>()) return limit_of(limits->dtype, name);
  if (const DType* dtype = object.as<DType>()) return property_of_dtype(*dtype, name);
  const Builtin* method = object.is_numeric()            ? find_builtin(kArrayMethods, name)
                          : object.sequence() != nullptr ? find_builtin(kSequenceMethods, name)
                          : is_growing(object) ? find_builtin(growing_list_methods(), name)
                          : object.is<Text>()  ? find_builtin(kTextMethods, name)
                                               : nullptr;
  if (method != nullptr) return Value{Primitive{method, context.keep(object)}};
  return object.is_numeric() ? property_of_array(context, view_of(context, object, name), name)
                             : std::nullopt;
}

std::vector<std::string_view> array_attributes() {
  std::vector<std::string_view> names = {"shape", "ndim", "size", "dtype", "T", "mT"};
  for (const Builtin& method : kArrayMethods) names.push_back(method.name);
  return names;
}

bool has_method(std::string_view name, const Arguments& arguments) {
  const Builtin* method = find_builtin(kArrayMethods, name);
  return method != nullptr && std::ranges::all_of(arguments.keywords, [&](const auto& keyword) {
           return method->parameters.find(' ' + keyword.first) != std::string_view::npos;
         });
}

Value call_method(const BuiltinCall& call) {
  return call_primitive(call.evaluator, {find_builtin(kArrayMethods, call.name), &call[0]},
                        {{call[1], call[2]}});
}

}  // namespace opwright::elaboration
