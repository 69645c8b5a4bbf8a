#include <array>

#include "elaborate/builtins.h"
#include "elaborate/operands.h"
#include "elaborate/stacking.h"
#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

Value straight_through(const BuiltinCall& call) {
  return elementwise(call.context, call.values, call.what(0), [](std::span<const Number> x) {
    Number result = x[0];
    result.expr = make(Op::StraightThrough, {x[0].expr, converted(x[1], x[0].type).expr});
    return result;
  });
}

Value tabulate(const BuiltinCall& call) {
  Context& context = call.context;
  const Exprs shape = integers_of(context, call[0], call.what(0));
  check_sizes(context, shape);
  const Exprs index = axis_variables(shape.size());
  Loops loops;
  for (std::size_t k = 0; k < shape.size(); ++k)
    loops.push_back({index[k], 0, shape[k], context.span()});
  Number element;
  {
    const Pushed<Loop> over(context.loops, loops);
    const Value item =
        call.evaluator.call(call[1], {context.tuple_of_sizes(index).sequence()->items});
    element = converted(number_of(context, item, "an element"), {call.dtype(2)});
  }
  element.expr = Substitution(index, axes(shape.size()))(element.expr);
  return {new_array(context, {shape, element})};
}

Value as_real(const BuiltinCall& call) {
  return elementwise(call.context, call.values, "an operand",
                     [](std::span<const Number> x) { return as_float(x[0]); });
}

Value as_array(const BuiltinCall& call) {
  return {new_array(call.context, stacked(call.context, call[0]))};
}

Value perhaps_a_view(const BuiltinCall& call) {
  return {ambiguous_copy(call.context, read_array(call.context, call.view(0)), {call.view(1)},
                         "in NumPy it may share its memory with another array. Call `.copy()` "
                         "before and after the function that makes the view")};
}

Value is_spelled_out(const BuiltinCall& call) {
  return bool_value(boolean(call[0].sequence() != nullptr));
}

Value own_dtype(const BuiltinCall& call) {
  if (call[0].array() != nullptr) return {call[0].array()->type().dtype};
  const Number* scalar = call[0].as<Number>();
  if (scalar == nullptr) call.context.mismatch("an operand", "a number or an array", call[0]);
  const Type& type = scalar->type;
  if (type.weak && !type.origin && type.dtype != DType::Bool) return {None()};
  return {numpy_dtype(type)};
}

Value promote_types(const BuiltinCall& call) {
  return {promote_as_numpy(call.dtype(0), call.dtype(1))};
}

Value as_dtype(const BuiltinCall& call) {
  return {call.dtype(0)};
}

// python/opwright/_reference/library_builtins.py says what each means.
constexpr auto kLibraryBuiltins = std::to_array<Builtin>({
    {"straight_through", "value surrogate", straight_through},
    {"tabulate", "shape function dtype", tabulate},
    {"as_real", "value", as_real},
    {"as_array", "value", as_array},
    {"perhaps_a_view", "copy base", perhaps_a_view},
    {"is_spelled_out", "items", is_spelled_out},
    {"own_dtype", "value", own_dtype},
    {"promote_types", "a b", promote_types},
    {"as_dtype", "dtype", as_dtype},
});

}  // namespace

std::span<const Builtin> library_builtins() {
  return kLibraryBuiltins;
}

}  // namespace opwright::elaboration
