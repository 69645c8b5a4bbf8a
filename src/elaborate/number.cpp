#include "elaborate/number.h"

#include <cmath>
#include <limits>
#include <utility>

#include "elaborate/unsigned_long.h"
#include "ir/operation.h"

namespace opwright::elaboration {
namespace {

constexpr Type kPythonInt{DType::Int64, true};
constexpr Type kPythonFloat{DType::Float64, true};

int kind_of(DType dtype) {
  return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0;
}

DType promote_within_kind(DType a, DType b) {
  if (a == b) return a;
  if (bytes_of(a) < bytes_of(b)) std::swap(a, b);
  if (is_float(a)) return bytes_of(a) == bytes_of(b) ? DType::Float32 : a;
  if (is_unsigned(a) == is_unsigned(b) || (!is_unsigned(a) && bytes_of(a) > bytes_of(b))) return a;
  if (bytes_of(a) == 8) return DType::UInt64;
  return bytes_of(a) == 1 ? DType::Int16 : bytes_of(a) == 2 ? DType::Int32 : DType::Int64;
}

std::optional<DType> origin_of(const Type& type) {
  return type.origin || type.weak || !is_integer(type.dtype) ? type.origin : type.dtype;
}

Type with_origin(Type type, std::optional<DType> origin) {
  const bool is_evident = !is_integer(type.dtype) || type.dtype == DType::UInt64 ||
                          (!type.weak && origin == type.dtype);
  type.origin = is_evident ? std::nullopt : origin;
  return type;
}

Type promote_dtypes(Type a, Type b) {
  if (kind_of(a.dtype) != kind_of(b.dtype)) return kind_of(a.dtype) > kind_of(b.dtype) ? a : b;
  if (a.weak || b.weak) return a.weak ? b : a;
  return {promote_within_kind(a.dtype, b.dtype)};
}

Expr wrapped(const Expr& e, const Type& type) {
  return wraps(type) ? narrow(DType::UInt32, e) : e;
}

/// Of a Python int: -1 if it is negated or a negative literal, and else 1. Of other numbers, 0.
int sign_as_written(const Number& n) {
  if (!n.type.weak || n.type.dtype != DType::Int64 || (n.computed && n.type.origin)) return 0;
  return n.is_negated || (!n.computed && as_integer(n.expr).value_or(0) < 0) ? -1 : 1;
}

Expr apply(Op op, const Number& a, const Number& b, const Type& type) {
  const Expr x = converted(a, type).expr;
  const Expr y = converted(b, type).expr;
  return type.dtype == DType::UInt64 ? apply_unsigned(op, x, y) : make(op, {x, y});
}

Expr compare(std::string_view operation, const Expr& a, const Expr& b) {
  if (operation == "<") return lt(a, b);
  if (operation == "<=") return le(a, b);
  if (operation == ">") return lt(b, a);
  if (operation == ">=") return le(b, a);
  if (operation == "==") return eq(a, b);
  return operation == "!=" ? ne(a, b) : Expr();
}

/// The IR spells its binary operators as Python does, but for the power.
Op op_of(std::string_view operation) {
  if (operation == "**") return Op::Pow;
  for (auto code = static_cast<int>(Op::Add); code <= static_cast<int>(Op::ShiftRight); ++code) {
    const Operation& known = operation_of(static_cast<Op>(code));
    if (known.arity == 2 && known.name == operation) return known.op;
  }
  internal_error("an unknown operator");
}

void check_integer_operand(Builder& builder, Op op, const Expr& right) {
  if (op == Op::Div || op == Op::FloorDiv || op == Op::Mod) {
    builder.check(eq(right, 0), ErrorKind::ZeroDivision, "an integer is divided by zero");
  }
  if ((op == Op::Pow || op == Op::ShiftLeft || op == Op::ShiftRight) &&
      !builder.non_negative(right)) {
    builder.check(lt(right, 0), ErrorKind::Value,
                  op == Op::Pow ? "an integer is raised to the negative power " + shown(right) +
                                      "; make the base a float"
                                : "an integer is shifted by the negative count " + shown(right));
  }
}

/// As a Python int, which is a uint64 only if it has to be.
long double exact_value(const Number& literal) {
  const std::int64_t bits = literal.expr->value.integer;
  return bits < 0 && literal.type.dtype == DType::UInt64 ? bits + 0x1p64L : bits;
}

/// CPython would go on to a long integer, so a wrapped constant would be silently wrong.
std::optional<Number> exact_result(const Builder& builder, Op op, const Number& a,
                                   const Number& b) {
  if (a.computed || b.computed || !as_integer(a.expr) || !as_integer(b.expr)) return std::nullopt;
  const long double x = exact_value(a);
  const long double y = exact_value(b);
  const long double exact = op == Op::Add         ? x + y
                            : op == Op::Sub       ? x - y
                            : op == Op::Mul       ? x * y
                            : op == Op::Pow       ? std::pow(x, y)
                            : op == Op::ShiftLeft ? x * std::exp2(y)
                                                  : NAN;
  if (std::isnan(exact)) return std::nullopt;
  if (exact < -0x1p63L || exact >= 0x1p64L) {
    if (op == Op::Add || op == Op::Sub) return std::nullopt;
    builder.refuse(
        "this integer does not fit in 64 bits; write it as a float, or `2**64 - 1` as "
        "`0xFFFFFFFFFFFFFFFF`");
  }
  const Expr bits = make(op, {a.expr, b.expr});
  return exact < 0x1p63L ? python_number(bits) : Number{bits, {DType::UInt64}};
}

}  // namespace

Number python_number(const Expr& e) {
  return {e, {e->type, true}, e->op != Op::Constant};
}

Number computed_integer(const Expr& e) {
  return {e, kPythonInt, true};
}

Number as_operand(const Number& scalar) {
  if (!is_integer(scalar.type.dtype) || scalar.type.dtype == DType::UInt64) return scalar;
  std::optional<DType> origin = origin_of(scalar.type);
  // NumPy refuses a literal that a uint32 cannot hold, and C widens to a large one.
  if (const auto literal = scalar.computed ? std::nullopt : as_integer(scalar.expr))
    origin = std::in_range<std::uint32_t>(*literal) ? std::nullopt : std::optional(DType::Int64);
  Number operand = converted(scalar, with_origin(kPythonInt, origin));
  operand.is_negated = scalar.is_negated;
  return operand;
}

Number as_term(Number value) {
  if (wraps(value.type)) value.type = with_origin(value.type, DType::Int64);
  return value;
}

bool wraps(const Type& type) {
  return origin_of(type) == DType::UInt32;
}

DType numpy_dtype(const Type& type) {
  return origin_of(type).value_or(type.dtype);
}

DType promote_as_numpy(DType a, DType b) {
  if (kind_of(a) < kind_of(b)) std::swap(a, b);
  if (b == DType::Bool) return a;
  if (is_float(a) && !is_float(b))
    b = bytes_of(b) == 1 ? a : bytes_of(b) == 2 ? DType::Float32 : DType::Float64;
  const DType common = promote_within_kind(a, b);
  return common == DType::UInt64 && is_unsigned(a) != is_unsigned(b) ? DType::Float64 : common;
}

Type promote(Type a, Type b) {
  const std::optional<DType> first = origin_of(a);
  const std::optional<DType> second = origin_of(b);
  return with_origin(promote_dtypes(a, b), first && second ? promote_within_kind(*first, *second)
                                           : first         ? first
                                                           : second);
}

Number converted(const Number& value, Type type) {
  if (value.type.dtype == DType::UInt64 && is_float(type.dtype))
    return {unsigned_to_float(widened(type.dtype), value.expr), type, value.computed};
  return {cast(widened(type.dtype), value.expr), type, value.computed};
}

Number cast_to(Builder& builder, const Number& value, DType dtype) {
  if (dtype == DType::UInt32) builder.note_uint32_cast(value.expr);
  Expr e = dtype == DType::Bool ? truth_of(value) : converted(value, {dtype}).expr;
  if (is_float(value.type.dtype) && dtype == DType::UInt64) e = float_to_unsigned(value.expr);
  if (is_float(value.type.dtype) && is_integer(dtype) && !is_long(dtype)) {
    const auto [lowest, highest] = limits_of(dtype);
    e = minimum(maximum(e, lowest), highest);
  }
  return {narrow(dtype, e), {dtype}, value.computed};
}

Number as_key(const Number& value) {
  if (value.type.dtype != DType::UInt64) return value;
  return {in_signed_order(value.expr), {DType::Int64}, value.computed};
}

Number as_float(const Number& value) {
  return is_float(value.type.dtype) ? value : converted(value, kPythonFloat);
}

Expr truth_of(const Number& value) {
  const Expr& e = value.expr;
  return e->type == DType::Bool ? e : ne(e, number(e->type, 0));
}

std::pair<std::int64_t, std::int64_t> limits_of(DType dtype) {
  if (dtype == DType::UInt64) return {0, -1};
  const int unused = 64 - 8 * bytes_of(dtype) - (is_unsigned(dtype) ? 1 : 0);
  const std::int64_t highest = std::numeric_limits<std::int64_t>::max() >> unused;
  return {is_unsigned(dtype) ? 0 : -highest - 1, highest};
}

Number apply_unary(const Builder& builder, std::string_view operation, const Number& operand) {
  if (operation == "~" && is_float(operand.type.dtype)) {
    builder.fail(ErrorKind::Type,
                 "`~` needs an integer or a bool, not " + shown(operand.type.dtype));
  }
  const bool counts = operand.type.dtype == DType::Bool && operation != "~";
  Number result = counts ? converted(operand, kPythonInt) : operand;
  if (operation == "+") return result;
  if (operation == "-" && result.type.dtype == DType::UInt64 && !result.computed) {
    if (std::optional<Number> exact = exact_result(builder, Op::Sub, python_number(0), result))
      return *exact;
  }
  const DType width = origin_of(result.type).value_or(DType::Int64);
  result.expr = operation == "-"     ? -result.expr
                : is_unsigned(width) ? narrow(width, ~result.expr)
                                     : ~result.expr;
  result.is_negated = operation == "-" && sign_as_written(operand) > 0;
  result.expr = wrapped(result.expr, result.type);
  return result;
}

Number apply_binary(Builder& builder, std::string_view operation, const Number& a,
                    const Number& b) {
  const bool computed = a.computed || b.computed;
  Type type = promote(a.type, b.type);
  const Type compared = type.dtype == DType::Bool ? kPythonInt : type;
  if (Expr test = compare(operation, as_key(converted(a, compared)).expr,
                          as_key(converted(b, compared)).expr)) {
    return {test, {DType::Bool, true}, computed};
  }

  const Op op = op_of(operation);
  const bool logical = op == Op::And || op == Op::Or || op == Op::Xor;
  if (is_float(type.dtype) && (logical || op == Op::ShiftLeft || op == Op::ShiftRight)) {
    builder.fail(ErrorKind::Type, quoted(operation) + " needs integers or bools, not " +
                                      shown(type.dtype) +
                                      (op == Op::Xor ? "; a power is written `**`" : ""));
  }
  if (type.dtype == DType::Bool && !logical) type = kPythonInt;
  if (op == Op::Pow && is_integer(type.dtype) && as_integer(b.expr).value_or(0) < 0) {
    type = kPythonFloat;
  }
  if (is_integer(type.dtype)) {
    check_integer_operand(builder, op, converted(b, type).expr);
    if (std::optional<Number> exact = exact_result(builder, op, a, b)) return *exact;
    if (op == Op::Div) type = kPythonFloat;
  }
  const Expr result = apply(op, a, b, type);
  const int first = sign_as_written(a);
  const int second = sign_as_written(b);
  const bool is_negated = op == Op::Mul ? first * second < 0
                                        : first < 0 && second == (op == Op::Sub ? 1 : -1) &&
                                              (op == Op::Add || op == Op::Sub);
  return {wrapped(result, type), type, computed, computed && is_negated};
}

Number extremum(Op op, const Number& a, const Number& b) {
  const Type type = promote(a.type, b.type);
  if (type.dtype == DType::Bool) op = op == Op::Max ? Op::Or : Op::And;
  return {apply(op, a, b, type), type, a.computed || b.computed};
}

Number choose(const Expr& condition, const Number& then, const Number& otherwise) {
  const Type type = promote(then.type, otherwise.type);
  const Expr result =
      select(condition, converted(then, type).expr, converted(otherwise, type).expr);
  return {result, type, then.computed || otherwise.computed || condition->op != Op::Constant};
}

}  // namespace opwright::elaboration
