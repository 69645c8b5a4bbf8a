#include <array>

#include "elaborate/builtins.h"
#include "elaborate/indexing.h"
#include "elaborate/operands.h"
#include "elaborate/operators.h"
#include "elaborate/reductions.h"
#include "elaborate/sequences.h"
#include "elaborate/sorting.h"

namespace opwright::elaboration {
namespace {

Exprs shape_in(const BuiltinCall& call, std::size_t i) {
  Exprs shape = integers_of(call.context, call[i], "a size in " + call.what(i));
  check_sizes(call.context, shape);
  return shape;
}

Value filled(Context& context, const Exprs& shape, const Value& value, DType dtype) {
  const View array = new_array(context, {shape, {number(widened(dtype), 0), {dtype}}});
  store_value(context, array, Combine::Assign, value);
  return {array};
}

template <int kValue>
Value constant_array(const BuiltinCall& call) {
  return filled(call.context, shape_in(call, 0), integer_value(kValue),
                call.dtype(1, DType::Float32));
}

template <int kValue>
Value constant_like(const BuiltinCall& call) {
  const View model = call.view(0);
  return filled(call.context, model.shape, integer_value(kValue),
                call.dtype(1, model.type().dtype));
}

Value full(const BuiltinCall& call) {
  const Type type = call.field(1).element.type;
  const DType natural = type.weak && is_float(type.dtype) ? DType::Float32 : type.dtype;
  return filled(call.context, shape_in(call, 0), call[1], call.dtype(2, natural));
}

Value full_like(const BuiltinCall& call) {
  const View model = call.view(0);
  return filled(call.context, model.shape, call[1], call.dtype(2, model.type().dtype));
}

Value arange(const BuiltinCall& call) {
  const Expr first = call.integer(0);
  const Progression range = call.has(1) ? range_of(call.context, first, call.integer(1),
                                                   call.has(2) ? call.integer(2) : 1)
                                        : range_of(call.context, 0, first, 1);
  const Number element = computed_integer(range.start + range.step * axis(0));
  return {new_array(call.context,
                    {{range.count}, cast_to(call.context, element, call.dtype(3, DType::Int64))})};
}

Value grid(const BuiltinCall& call) {
  Values axes;
  for (const Value& extent : call.rest(0)) {
    const bool is_iterable = extent.is<Progression>() || extent.sequence() != nullptr;
    if (is_iterable && extent.sequence() != nullptr && call.rest(0).size() == 1) {
      call.context.mismatch("an extent of `grid`", "an int or a range (write `grid(*shape)`)",
                            extent);
    }
    axes.push_back(
        is_iterable ? extent
                    : Value{range_of(call.context, 0,
                                     integer_of(call.context, extent, "an extent of `grid`"), 1)});
  }
  return call.evaluator.iterator(Iterator::Kind::Grid, std::move(axes));
}

Value broadcast_to(const BuiltinCall& call) {
  const View source = call.view(0);
  const Exprs shape = shape_in(call, 1);
  if (shape.size() < source.rank()) {
    call.context.fail(ErrorKind::Value, "the shape " + shown(source.shape) +
                                            " does not broadcast to " + shown(shape));
  }
  const Number element = broadcast_element(call.context, read_array(call.context, source), shape);
  return {ambiguous_copy(call.context, {shape, element}, {source},
                         "it is a broadcast, or the source of one. Store to a `.copy()` instead")};
}

Value take_along(const BuiltinCall& call) {
  const View source = call.view(0);
  const Field indices = call.field(1);
  const std::size_t along = axis_of(call.context, call.integer(2), source.rank());
  return {new_array(call.context, take_along_axis(call.context, source, indices, along))};
}

Value contract(const BuiltinCall& call) {
  std::vector<Field> operands;
  for (const Value& operand : call.rest(1))
    operands.push_back(field_of(call.context, operand, "an operand of `einsum`"));
  return element_or_view(
      call.context, einsum(call.context, string_of(call.context, call[0], call.what(0)), operands));
}

Type type_in(const BuiltinCall& call, const Value& value) {
  if (const Number* scalar = value.as<Number>()) return as_operand(*scalar).type;
  return value.array() != nullptr
             ? value.array()->type()
             : Type{dtype_of(call.context, value, "an argument of " + quoted(call.name))};
}

Value result_type(const BuiltinCall& call) {
  Type type{DType::Bool};
  for (const Value& operand : call.rest(0)) type = promote(type, type_in(call, operand));
  return {type.dtype};
}

Value is_floating(const BuiltinCall& call) {
  return bool_value(boolean(is_float(type_in(call, call[0]).dtype)));
}

template <bool (*kApplies)(DType)>
Value limits(const BuiltinCall& call) {
  const DType dtype = type_in(call, call[0]).dtype;
  if (!kApplies(dtype))
    call.context.fail(ErrorKind::Type, quoted(call.name) + " does not apply to " + shown(dtype));
  return {Limits{dtype}};
}

Value product(const BuiltinCall& call) {
  const Yields factors = call.evaluator.collect(call[0], 1);
  if (factors.empty() && call.has(1)) return call[1];
  const Value total = fold(call.context, Reduction::Product, factors, {});
  return call.has(1) ? binary(call.context, "*", call[1], total) : total;
}

template <Reduction kReduction>
Value position(const BuiltinCall& call) {
  if (call[0].array() != nullptr) return call_method(call);
  const Winner winner =
      winner_of(call.context, kReduction, call.evaluator.collect(call[0], kMaxNetwork));
  const Expr otherwise = call[3].is<Absent>() ? -1 : call.integer(3);
  return {computed_integer(select(winner.found, winner.position, otherwise))};
}

Value argsort(const BuiltinCall& call) {
  if (call[0].array() != nullptr) return call_method(call);
  return sorted_list(call.context, call.evaluator.collect(call[0], kMaxNetwork), call.flag(2),
                     true);
}

Value sort(const BuiltinCall& call) {
  const Field keys = read_array(call.context, call.view(0));
  const std::size_t along =
      axis_of(call.context, call.has(1) ? call.integer(1) : -1, keys.shape.size());
  return {sort_by_stage(call.context, keys, keys.element, along, call.flag(2))};
}

constexpr auto kArrayFunctions = std::to_array<Builtin>({
    {"zeros", "shape dtype?", constant_array<0>},
    {"ones", "shape dtype?", constant_array<1>},
    {"full", "shape value dtype?", full},
    {"zeros_like", "x dtype?", constant_like<0>},
    {"ones_like", "x dtype?", constant_like<1>},
    {"full_like", "x value dtype?", full_like},
    {"arange", "start stop? step? * dtype?", arange},
    {"grid", "*extents", grid},
    {"broadcast_to", "x shape", broadcast_to},
    {"take_along_axis", "x indices axis", take_along},
    {"einsum", "spec *operands", contract},
    {"result_type", "*operands", result_type},
    {"is_floating", "x", is_floating},
    {"finfo", "dtype", limits<is_float>},
    {"iinfo", "dtype", limits<is_integer>},
    {"prod", "iterable start?", product},
    {"argmax", "items axis? keepdims? * default?", position<Reduction::ArgMax>},
    {"argmin", "items axis? keepdims? * default?", position<Reduction::ArgMin>},
    {"argsort", "items axis? reverse?", argsort},
    {"sort", "x axis? reverse?", sort},
});

}  // namespace

std::span<const Builtin> array_functions() {
  return kArrayFunctions;
}

}  // namespace opwright::elaboration
