#include <array>
#include <cmath>

#include "elaborate/builtins.h"
#include "elaborate/operands.h"

namespace opwright::elaboration {
namespace {

template <Number (*kFunction)(Number)>
Value of_each_element(const BuiltinCall& call) {
  return elementwise(call.context, {call[0]}, call.what(0),
                     [](std::span<const Number> x) { return kFunction(x[0]); });
}

template <Op kOp>
Number real(Number x) {
  x = as_float(x);
  x.expr = make(kOp, {x.expr});
  return x;
}

/// An integer is whole already.
template <Op kOp>
Number whole(Number x) {
  if (is_float(x.type.dtype)) return real<kOp>(std::move(x));
  return x.type.dtype == DType::Bool ? converted(x, {DType::Int64, true}) : x;
}

template <Op kOp>
Number whole_integer(Number x) {
  return converted(whole<kOp>(std::move(x)), {DType::Int64, true});
}

Number truncated(Number x) {
  x = converted(x, {DType::Int64, true});
  return x;
}

Number reciprocal_root(Number x) {
  x = real<Op::Sqrt>(std::move(x));
  x.expr = number(x.expr->type, 1) / x.expr;
  return x;
}

Number tested(Number x, Expr (*test)(const Expr& magnitude, const Expr& infinity)) {
  x = real<Op::Abs>(std::move(x));
  return {test(x.expr, number(x.expr->type, INFINITY)), {DType::Bool}, x.computed};
}

Number is_infinite(Number x) {
  return tested(std::move(x), eq);
}

Number is_finite(Number x) {
  return tested(std::move(x), lt);
}

Number is_not_a_number(Number x) {
  x = as_float(x);
  return {is_nan(x.expr), {DType::Bool}, x.computed};
}

template <Op kOp>
Value extreme(const BuiltinCall& call) {
  return elementwise(call.context, call.values, "an argument of " + quoted(call.name),
                     [](std::span<const Number> x) { return extremum(kOp, x[0], x[1]); });
}

Value where(const BuiltinCall& call) {
  return elementwise(call.context, call.values, "an argument of `where`",
                     [](std::span<const Number> x) { return choose(truth_of(x[0]), x[1], x[2]); });
}

Value convert(const BuiltinCall& call) {
  const DType dtype = call.dtype(1);
  return elementwise(call.context, {call[0]}, call.what(0), [&](std::span<const Number> x) {
    Number result = cast_to(call.context, x[0], dtype);
    result.computed = true;
    return result;
  });
}

Value stop_gradient(const BuiltinCall& call) {
  const ExprMap<Expr>& cheaper = call.context.without_gradient;
  return elementwise(call.context, {call[0]}, call.what(0), [&](std::span<const Number> x) {
    Number result = x[0];
    if (const auto found = cheaper.find(result.expr); found != cheaper.end()) {
      result.expr = found->second;
    } else if (is_float(result.type.dtype)) {
      result.expr = make(Op::StopGradient, {result.expr});
    }
    return result;
  });
}

Value real_power(const BuiltinCall& call) {
  return elementwise(call.context, call.values, "an argument of `pow`",
                     [&](std::span<const Number> x) {
                       return apply_binary(call.context, "**", as_float(x[0]), x[1]);
                     });
}

constexpr auto kScalarFunctions = std::to_array<Builtin>({
    {"floor", "x", of_each_element<whole<Op::Floor>>},
    {"ceil", "x", of_each_element<whole<Op::Ceil>>},
    {"sqrt", "x", of_each_element<real<Op::Sqrt>>},
    {"rsqrt", "x", of_each_element<reciprocal_root>},
    {"exp", "x", of_each_element<real<Op::Exp>>},
    {"expm1", "x", of_each_element<real<Op::Expm1>>},
    {"log", "x", of_each_element<real<Op::Log>>},
    {"log1p", "x", of_each_element<real<Op::Log1p>>},
    {"tanh", "x", of_each_element<real<Op::Tanh>>},
    {"sigmoid", "x", of_each_element<real<Op::Sigmoid>>},
    {"erf", "x", of_each_element<real<Op::Erf>>},
    {"sin", "x", of_each_element<real<Op::Sin>>},
    {"cos", "x", of_each_element<real<Op::Cos>>},
    {"lgamma", "x", of_each_element<real<Op::Lgamma>>},
    {"isnan", "x", of_each_element<is_not_a_number>},
    {"isinf", "x", of_each_element<is_infinite>},
    {"isfinite", "x", of_each_element<is_finite>},
    {"maximum", "a b", extreme<Op::Max>},
    {"minimum", "a b", extreme<Op::Min>},
    {"where", "condition a b", where},
    {"cast", "value dtype", convert},
    {"stop_gradient", "value", stop_gradient},
});

constexpr auto kMathFunctions = std::to_array<Builtin>({
    {"floor", "x", of_each_element<whole_integer<Op::Floor>>},
    {"ceil", "x", of_each_element<whole_integer<Op::Ceil>>},
    {"trunc", "x", of_each_element<truncated>},
    {"fabs", "x", of_each_element<real<Op::Abs>>},
    {"pow", "x y", real_power},
});

}  // namespace

std::span<const Builtin> scalar_functions() {
  return kScalarFunctions;
}

std::span<const Builtin> math_functions() {
  return kMathFunctions;
}

}  // namespace opwright::elaboration
