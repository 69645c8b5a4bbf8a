#include "portable/elementwise.h"

#include <fmt/format.h>

#include <bit>
#include <limits>

namespace opwright::portable {
namespace {

using enum Primitive;

Primitive primitive_of(Op op) {
  switch (op) {
    case Op::Add: return Add;
    case Op::Sub: return Subtract;
    case Op::Mul: return Multiply;
    case Op::Neg: return Negate;
    case Op::Abs: return Abs;
    case Op::Pow: return Power;
    case Op::Floor: return Floor;
    case Op::Ceil: return Ceil;
    case Op::Round: return Round;
    case Op::Sqrt: return Sqrt;
    case Op::Exp: return Exp;
    case Op::Expm1: return Expm1;
    case Op::Log: return Log;
    case Op::Log1p: return Log1p;
    case Op::Tanh: return Tanh;
    case Op::Sigmoid: return Sigmoid;
    case Op::Sin: return Sin;
    case Op::Cos: return Cos;
    case Op::Erf: return Erf;
    case Op::Lgamma: return Lgamma;
    case Op::Lt: return Less;
    case Op::Le: return LessEqual;
    case Op::Eq: return Equal;
    case Op::Ne: return NotEqual;
    case Op::And: return And;
    case Op::Or: return Or;
    case Op::Xor: return Xor;
    case Op::Not: return Not;
    case Op::Select: return Select;
    default: internal_error("an operation has no whole-tensor form");
  }
}

/// XLA would multiply by the reciprocal of a divisor that is broadcast, which makes `49 / 49` less
/// than 1. So this one depends on the dividend: it differs only where that is NaN.
Value true_quotient(Builder& builder, const Value& a, const Value& b) {
  if (a.shape.empty() || !is_float(a.dtype) || !builder.target().is_xla)
    return builder.map(Divide, {a, b});
  return builder.map(Divide,
                     {a, builder.select(builder.map(Equal, {a, a}), b, builder.like(b, 1))});
}

/// By squaring, over the bits that the exponent may have. XLA's own reads only six.
Value integer_power(Builder& builder, const Facts& facts, const Expr& e, const Value& a,
                    const Value& b) {
  const Range range = facts.range_of(e[1]);
  const Value zero = builder.like(a, 0);
  const Value one = builder.like(a, 1);
  Value power = one;
  for (int bit = range.high > 0 ? std::bit_width<std::uint64_t>(range.high) : 0; bit-- > 0;) {
    const Value digit = builder.map(And, {b, builder.splat(std::int64_t{1} << bit, b.shape)});
    const Value factor = builder.select(builder.map(Equal, {digit, zero}), one, a);
    power = builder.map(Multiply, {builder.map(Multiply, {power, power}), factor});
  }
  return builder.select(builder.map(Less, {b, zero}), zero, power);
}

/// Python's quotient or remainder of integers, from the host's own. That may trap on a divisor of 0
/// or -1, for which the answer is plain.
Value floor_divide(Builder& builder, const Facts& facts, const Expr& e, const Value& a,
                   const Value& b) {
  const Primitive primitive = e->op == Op::Mod ? Modulo : FloorDivide;
  if (facts.proves(lt(0, e[1]) | lt(e[1], -1))) return builder.map(primitive, {a, b});
  const Value traps = builder.map(Or, {builder.map(Equal, {b, builder.like(b, 0)}),
                                       builder.map(Equal, {b, builder.like(b, -1)})});
  Value plain = builder.map(primitive, {a, builder.select(traps, builder.like(b, 1), b)});
  return e->op == Op::Mod ? plain : builder.select(traps, builder.map(Multiply, {a, b}), plain);
}

/// XLA's own shifts move everything out if the count is out of range.
Value shift(Builder& builder, const Facts& facts, const Expr& e, const Value& a, const Value& b) {
  const Primitive primitive = e->op == Op::ShiftLeft ? ShiftLeft : ShiftRight;
  if (builder.target().is_xla || facts.proves(inside(e[1], 64)))
    return builder.map(primitive, {a, b});
  const Value count = builder.map(And, {b, builder.like(b, 63)});
  const Value emptied = primitive == ShiftLeft ? builder.like(a, 0)
                                               : builder.map(ShiftRight, {a, builder.like(b, 63)});
  return builder.select(builder.map(Equal, {count, b}), builder.map(primitive, {a, count}),
                        emptied);
}

/// Python's quotient or remainder, from those that truncate.
Value divide(Builder& builder, const Facts& facts, const Expr& e, const Value& a, const Value& b) {
  const bool is_real = is_float(e->type);
  if (!is_real && !builder.target().is_xla) return floor_divide(builder, facts, e, a, b);
  const bool is_positive = !is_real && facts.proves(lt(0, e[1]));
  if (is_positive && facts.proves(le(0, e[0])))
    return builder.map(e->op == Op::Mod ? Remainder : Divide, {a, b});

  const Value zero = builder.like(a, 0);
  const Value one = builder.like(a, 1);
  const Value by_zero = builder.map(Equal, {b, zero});
  const Value divisor = is_real || is_positive ? b : builder.select(by_zero, one, b);
  const Value rest = builder.map(Remainder, {a, divisor});
  const Value differ =
      builder.select(builder.map(Less, {divisor, zero}), builder.map(Greater, {rest, zero}),
                     builder.map(Less, {rest, zero}));
  if (e->op == Op::Mod) {
    Value modulus = builder.select(differ, builder.map(Add, {rest, divisor}), rest);
    if (!is_real) return modulus;
    // It comes from data, since LiteRT's converter drops the sign of a constant -0.
    const Value sign = builder.select(builder.map(Less, {b, zero}), builder.like(a, -1), one);
    const Value signed_zero = builder.map(Multiply, {builder.map(Abs, {rest}), sign});
    return builder.select(builder.map(Equal, {rest, zero}), signed_zero, modulus);
  }

  const Value plain = true_quotient(builder, a, divisor);
  const Value whole =
      is_real ? builder.map(Round, {true_quotient(builder, builder.map(Subtract, {a, rest}), b)})
              : plain;
  const Value quotient = builder.select(differ, builder.map(Subtract, {whole, one}), whole);
  if (!is_real) return is_positive ? quotient : builder.select(by_zero, zero, quotient);
  // A zero has the sign of the plain quotient.
  const Value is_plain = builder.map(Or, {by_zero, builder.map(Equal, {quotient, zero})});
  return builder.select(is_plain, builder.map(Floor, {plain}), quotient);
}

Value cast(Builder& builder, const Value& x, DType type) {
  if (type == DType::Bool) return builder.map(NotEqual, {x, builder.like(x, 0)});
  if (type != DType::Int64 || !is_float(x.dtype)) return builder.convert(x, type);
  const Value number = builder.select(builder.map(Equal, {x, x}), x, builder.like(x, 0));
  const Value whole =
      builder.convert(builder.map(Maximum, {number, builder.like(x, -0x1p63)}), type);
  return builder.select(builder.map(GreaterEqual, {x, builder.like(x, 0x1p63)}),
                        builder.splat(std::numeric_limits<std::int64_t>::max(), x.shape), whole);
}

Value bitcast(Builder& builder, const Value& x, DType to) {
  const DType real = is_float(to) ? to : x.dtype;
  if (real == DType::Float64 && !builder.target().has_float64) {
    throw Error(ErrorKind::Compile,
                fmt::format("the bits of a float64 cannot be lowered to {}, which computes in "
                            "float32",
                            builder.target().name()));
  }
  const DType bits = real == DType::Float32 ? DType::Int32 : DType::Int64;
  return is_float(to) ? builder.op(Bitcast, {builder.convert(x, bits)}, to, x.shape)
                      : builder.convert(builder.op(Bitcast, {x}, bits, x.shape), to);
}

Value narrow(Builder& builder, const Value& x, DType storage) {
  const Value stored = builder.convert(x, storage);
  // XLA would drop a pair of conversions between floats, to keep the excess precision.
  return builder.convert(is_float(storage) ? builder.barrier(stored) : stored, x.dtype);
}

}  // namespace

bool needs_opaque(const Facts& facts, const Expr& e, std::size_t operand) {
  const Expr& x = e[operand];
  switch (e->op) {
    case Op::Mul:
    case Op::Pow: return is_float(x->type) && x->op != Op::Constant;
    case Op::Add:
    case Op::Sub:
    case Op::Div:
    case Op::FloorDiv:
    case Op::Mod:
    case Op::Log:
    case Op::Sqrt: return is_float(x->type);
    // It moves a term to the other side of a comparison, as if sums never wrapped.
    case Op::Lt:
    case Op::Le:
      return (x->op == Op::Add || x->op == Op::Sub) && x->type == DType::Int64 &&
             facts.range_of(x).may_wrap;
    default: return false;
  }
}

int uses_of_operands(const Expr& e) {
  return is_float(e->type) && (e->op == Op::Min || e->op == Op::Max || e->op == Op::Div) ? 3 : 1;
}

Value apply_elementwise(Builder& builder, const Facts& facts, const Expr& e,
                        const Values& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  switch (e->op) {
    case Op::Cast: return cast(builder, a, e->type);
    case Op::Bitcast: return bitcast(builder, a, e->type);
    case Op::Narrow: return narrow(builder, a, e->storage);
    case Op::Min: return builder.join(Reduction::Min, a, b);
    case Op::Max: return builder.join(Reduction::Max, a, b);
    case Op::Div: return true_quotient(builder, a, b);
    case Op::FloorDiv:
    case Op::Mod: return divide(builder, facts, e, a, b);
    case Op::ShiftLeft:
    case Op::ShiftRight: return shift(builder, facts, e, a, b);
    default: break;
  }
  if (e->op == Op::Pow && !is_float(e->type)) return integer_power(builder, facts, e, a, b);
  if (e->op >= Op::Floor && e->op <= Op::Round && !is_float(e->type)) return a;
  return builder.map(primitive_of(e->op), operands);
}

}  // namespace opwright::portable
