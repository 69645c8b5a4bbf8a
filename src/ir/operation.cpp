#include "ir/operation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "support/error.h"
#include "support/special_functions.h"

namespace opwright {
namespace {

using I = std::int64_t;
using U = std::uint64_t;

I wrap(U value) {
  return static_cast<I>(value);
}

I floor_divide(I a, I b) {
  if (b == 0) return 0;
  if (b == -1) return wrap(0 - U(a));
  return (a / b) - static_cast<I>(a % b != 0 && (a < 0) != (b < 0));
}

I integer_power(I base, I exponent) {
  U result = exponent < 0 ? 0 : 1;
  for (U square = base; exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return wrap(result);
}

double real_modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

double real_floor_divide(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  const double whole = std::nearbyint((a - rest) / b);
  return std::copysign(rest != 0 && (rest < 0) != (b < 0) ? whole - 1 : whole, a / b);
}

Expr power_partial(const Expr& e, int operand) {
  const Expr zero = like(e, 0);
  if (operand == 0) {
    return select(eq(e[1], zero), zero, e[1] * make(Op::Pow, {e[0], e[1] - like(e, 1)}));
  }
  return select(eq(e[0], zero) & le(zero, e[1]), zero, e * make(Op::Log, {e[0]}));
}

Expr sign_of(const Expr& x) {
  const Expr zero = like(x, 0);
  return select(lt(zero, x), like(x, 1), select(lt(x, zero), like(x, -1), zero));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define INTEGERS(meaning) []([[maybe_unused]] I a, [[maybe_unused]] I b) -> I { return meaning; }
#define REALS(meaning) \
  []([[maybe_unused]] double a, [[maybe_unused]] double b) -> double { return meaning; }
#define PARTIAL(derivative) [](const Expr& e, [[maybe_unused]] int i) -> Expr { return derivative; }
// NOLINTEND(bugprone-macro-parentheses)

constexpr auto kOperations = std::to_array<Operation>({
    {Op::Select, "select", 3, 1, INTEGERS(a), REALS(a), nullptr},
    {Op::StraightThrough, "straight_through", 2, 0, nullptr, REALS(a), PARTIAL(like(e, i))},
    {Op::StopGradient, "stop_gradient", 1, 0, INTEGERS(a), REALS(a), nullptr},
    {Op::Add, "+", 2, 1, INTEGERS(wrap(U(a) + U(b))), REALS(a + b), PARTIAL(like(e, 1))},
    {Op::Sub, "-", 2, 1, INTEGERS(wrap(U(a) - U(b))), REALS(a - b),
     PARTIAL(like(e, i == 0 ? 1 : -1))},
    {Op::Mul, "*", 2, 1, INTEGERS(wrap(U(a) * U(b))), REALS(a * b), PARTIAL(e[1 - i])},
    {Op::Div, "/", 2, 5, nullptr, REALS(a / b), PARTIAL(i == 0 ? like(e, 1) / e[1] : -(e / e[1]))},
    {Op::FloorDiv, "//", 2, 10, floor_divide, real_floor_divide, nullptr},
    {Op::Mod, "%", 2, 10, INTEGERS(b == 0 ? 0 : wrap(U(a) - (U(floor_divide(a, b)) * U(b)))),
     real_modulo, PARTIAL(i == 0 ? like(e, 1) : -make(Op::FloorDiv, e->args))},
    {Op::Neg, "-", 1, 1, INTEGERS(wrap(0 - U(a))), REALS(-a), PARTIAL(like(e, -1))},
    {Op::Abs, "abs", 1, 1, INTEGERS(a < 0 ? wrap(0 - U(a)) : a), REALS(std::fabs(a)),
     PARTIAL(sign_of(e[0]))},
    {Op::Min, "min", 2, 1, INTEGERS(std::min(a, b)), REALS(a <= b || std::isnan(a) ? a : b),
     nullptr},
    {Op::Max, "max", 2, 1, INTEGERS(std::max(a, b)), REALS(a >= b || std::isnan(a) ? a : b),
     nullptr},
    {Op::Pow, "pow", 2, 40, integer_power, REALS(std::pow(a, b)), power_partial},
    {Op::Scale, "scale", 2, 1, nullptr, REALS(a == 0 ? 0 : a * b), PARTIAL(e[1 - i])},
    {Op::Floor, "floor", 1, 1, INTEGERS(a), REALS(std::floor(a)), nullptr},
    {Op::Ceil, "ceil", 1, 1, INTEGERS(a), REALS(std::ceil(a)), nullptr},
    {Op::Round, "round", 1, 1, INTEGERS(a), REALS(std::nearbyint(a)), nullptr},
    {Op::Sqrt, "sqrt", 1, 8, nullptr, REALS(std::sqrt(a)), PARTIAL(like(e, 0.5) / e)},
    {Op::Exp, "exp", 1, 15, nullptr, REALS(std::exp(a)), PARTIAL(e)},
    {Op::Expm1, "expm1", 1, 20, nullptr, REALS(std::expm1(a)), PARTIAL(make(Op::Exp, {e[0]}))},
    {Op::Log, "log", 1, 20, nullptr, REALS(std::log(a)), PARTIAL(like(e, 1) / e[0])},
    {Op::Log1p, "log1p", 1, 25, nullptr, REALS(std::log1p(a)),
     PARTIAL(like(e, 1) / (like(e, 1) + e[0]))},
    {Op::Tanh, "tanh", 1, 25, nullptr, REALS(std::tanh(a)), PARTIAL(like(e, 1) - e * e)},
    {Op::Sigmoid, "sigmoid", 1, 20, nullptr, REALS(1 / (1 + std::exp(-a))),
     PARTIAL(e * (like(e, 1) - e))},
    {Op::Erf, "erf", 1, 25, nullptr, REALS(std::erf(a)),
     PARTIAL(like(e, 2 * std::numbers::inv_sqrtpi) * make(Op::Exp, {-(e[0] * e[0])}))},
    {Op::Sin, "sin", 1, 30, nullptr, REALS(std::sin(a)), PARTIAL(make(Op::Cos, {e[0]}))},
    {Op::Cos, "cos", 1, 30, nullptr, REALS(std::cos(a)), PARTIAL(-make(Op::Sin, {e[0]}))},
    {Op::Lgamma, "lgamma", 1, 60, nullptr, REALS(log_gamma(a)),
     PARTIAL(make(Op::Polygamma, {like(e, 0), e[0]}))},
    {Op::Polygamma, "polygamma", 2, 60, nullptr, polygamma,
     PARTIAL(i == 0 ? like(e, 0) : make(Op::Polygamma, {e[0] + like(e, 1), e[1]}))},
    {Op::Lt, "<", 2, 1, INTEGERS(a < b), REALS(a < b), nullptr},
    {Op::Le, "<=", 2, 1, INTEGERS(a <= b), REALS(a <= b), nullptr},
    {Op::Eq, "==", 2, 1, INTEGERS(a == b), REALS(a == b), nullptr},
    {Op::Ne, "!=", 2, 1, INTEGERS(a != b), REALS(a != b), nullptr},
    {Op::Inside, "inside", 2, 1, INTEGERS(0 <= a && a < b), nullptr, nullptr},
    {Op::And, "&", 2, 1, INTEGERS(a & b), nullptr, nullptr},
    {Op::Or, "|", 2, 1, INTEGERS(a | b), nullptr, nullptr},
    {Op::Xor, "^", 2, 1, INTEGERS(a ^ b), nullptr, nullptr},
    {Op::Not, "~", 1, 1, INTEGERS(~a), nullptr, nullptr},
    {Op::ShiftLeft, "<<", 2, 1, INTEGERS(U(b) < 64 ? wrap(U(a) << b) : 0), nullptr, nullptr},
    {Op::ShiftRight, ">>", 2, 1, INTEGERS(a >> std::min<U>(b, 63)), nullptr, nullptr},
});

constexpr std::size_t row_of(Op op) {
  return static_cast<std::size_t>(op) - static_cast<std::size_t>(Op::Select);
}

static_assert(std::ranges::all_of(kOperations, [](const Operation& operation) {
  return &kOperations[row_of(operation.op)] == &operation;
}));

Scalar real(DType type, double value) {
  return {.real = type == DType::Float32 ? static_cast<float>(value) : value};
}

I saturate(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<I>::max();
  return static_cast<I>(std::max(value, -0x1p63));
}

Scalar convert(Scalar value, DType from, DType to) {
  if (to == DType::Bool) return {.integer = is_float(from) ? value.real != 0 : value.integer != 0};
  if (to == DType::Int64) return {.integer = is_float(from) ? saturate(value.real) : value.integer};
  if (is_float(from)) return real(to, value.real);
  if (to == DType::Float32) return {.real = static_cast<float>(value.integer)};
  return {.real = static_cast<double>(value.integer)};
}

Scalar reinterpret(Scalar value, DType from, DType to) {
  const DType integer =
      from == DType::Float32 || to == DType::Float32 ? DType::Int32 : DType::Int64;
  std::uint64_t element = 0;
  write_element(&element, is_float(from) ? from : integer, value);
  return read_element(&element, is_float(to) ? to : integer);
}

}  // namespace

const Operation& operation_of(Op op) {
  expect(op >= Op::Select, "not a scalar operation");
  return kOperations[row_of(op)];
}

Expr displaces(Reduction reduction, const Expr& candidate, const Expr& best) {
  const bool greatest = reduction == Reduction::Max || reduction == Reduction::ArgMax;
  return ~(greatest ? le(candidate, best) : le(best, candidate)) & eq(best, best);
}

std::optional<Choice> choice_of(const Expr& e) {
  switch (e->op) {
    case Op::Select: return Choice{e[0], e[1], e[2]};
    case Op::Min: return Choice{displaces(Reduction::Min, e[1], e[0]), e[1], e[0]};
    case Op::Max: return Choice{displaces(Reduction::Max, e[1], e[0]), e[1], e[0]};
    default: return std::nullopt;
  }
}

Scalar apply_operation(const Node& node, std::span<const Scalar> operands) {
  const DType from = node.args[0]->type;
  if (node.op == Op::Select) return operands[operands[0].integer != 0 ? 1 : 2];
  if (node.op == Op::Cast) return convert(operands[0], from, node.type);
  if (node.op == Op::Bitcast) return reinterpret(operands[0], from, node.type);
  if (node.op == Op::Narrow) {
    std::uint64_t element = 0;
    write_element(&element, node.storage, operands[0]);
    return read_element(&element, node.storage);
  }
  const Operation& operation = kOperations[row_of(node.op)];
  const Scalar a = operands.front();
  const Scalar b = operands.back();
  if (!is_float(from)) {
    const I result = operation.on_integers(a.integer, b.integer);
    return {.integer = node.type == DType::Bool ? result & 1 : result};
  }
  const double result = operation.on_reals(a.real, b.real);
  return node.type == DType::Bool ? Scalar{.integer = result != 0} : real(node.type, result);
}

}  // namespace opwright
