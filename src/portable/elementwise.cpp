#include "portable/elementwise.h"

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
Value true_quotient(Builder& w, const Value& a, const Value& b) {
  if (a.shape.empty() || !is_float(a.dtype) || !w.target().is_xla) return w.map(Divide, {a, b});
  return w.map(Divide, {a, w.select(w.map(Equal, {a, a}), b, w.like(b, 1))});
}

/// By squaring, over the bits that the exponent may have. XLA's own reads only six.
Value integer_power(Builder& w, const Facts& facts, const Expr& e, const Value& a, const Value& b) {
  const Range range = facts.range_of(e[1]);
  const Value zero = w.like(a, 0);
  const Value one = w.like(a, 1);
  Value power = one;
  for (int bit = range.high > 0 ? std::bit_width<std::uint64_t>(range.high) : 0; bit-- > 0;) {
    const Value digit = w.map(And, {b, w.splat(std::int64_t{1} << bit, b.shape)});
    const Value factor = w.select(w.map(Equal, {digit, zero}), one, a);
    power = w.map(Multiply, {w.map(Multiply, {power, power}), factor});
  }
  return w.select(w.map(Less, {b, zero}), zero, power);
}

/// Python's quotient or remainder of integers, from the host's own. That may trap on a divisor of 0
/// or -1, for which the answer is plain.
Value floor_divide(Builder& w, const Facts& facts, const Expr& e, const Value& a, const Value& b) {
  const Primitive primitive = e->op == Op::Mod ? Modulo : FloorDivide;
  if (facts.proves(lt(0, e[1]) | lt(e[1], -1))) return w.map(primitive, {a, b});
  const Value traps =
      w.map(Or, {w.map(Equal, {b, w.like(b, 0)}), w.map(Equal, {b, w.like(b, -1)})});
  Value plain = w.map(primitive, {a, w.select(traps, w.like(b, 1), b)});
  return e->op == Op::Mod ? plain : w.select(traps, w.map(Multiply, {a, b}), plain);
}

/// XLA's own shifts move everything out if the count is out of range.
Value shift(Builder& w, const Facts& facts, const Expr& e, const Value& a, const Value& b) {
  const Primitive primitive = e->op == Op::ShiftLeft ? ShiftLeft : ShiftRight;
  if (w.target().is_xla || facts.proves(inside(e[1], 64))) return w.map(primitive, {a, b});
  const Value count = w.map(And, {b, w.like(b, 63)});
  const Value emptied =
      primitive == ShiftLeft ? w.like(a, 0) : w.map(ShiftRight, {a, w.like(b, 63)});
  return w.select(w.map(Equal, {count, b}), w.map(primitive, {a, count}), emptied);
}

/// Python's quotient or remainder, from those that truncate.
Value divide(Builder& w, const Facts& facts, const Expr& e, const Value& a, const Value& b) {
  const bool is_real = is_float(e->type);
  if (!is_real && !w.target().is_xla) return floor_divide(w, facts, e, a, b);
  const bool is_positive = !is_real && facts.proves(lt(0, e[1]));
  if (is_positive && facts.proves(le(0, e[0])))
    return w.map(e->op == Op::Mod ? Remainder : Divide, {a, b});

  const Value zero = w.like(a, 0);
  const Value one = w.like(a, 1);
  const Value by_zero = w.map(Equal, {b, zero});
  const Value divisor = is_real || is_positive ? b : w.select(by_zero, one, b);
  const Value rest = w.map(Remainder, {a, divisor});
  const Value differ = w.select(w.map(Less, {divisor, zero}), w.map(Greater, {rest, zero}),
                                w.map(Less, {rest, zero}));
  if (e->op == Op::Mod) {
    Value modulus = w.select(differ, w.map(Add, {rest, divisor}), rest);
    if (!is_real) return modulus;
    const Value signed_zero = w.select(w.map(Less, {b, zero}), w.like(a, -0.0), zero);
    return w.select(w.map(Equal, {rest, zero}), signed_zero, modulus);
  }

  const Value plain = true_quotient(w, a, divisor);
  const Value whole =
      is_real ? w.map(Round, {true_quotient(w, w.map(Subtract, {a, rest}), b)}) : plain;
  const Value quotient = w.select(differ, w.map(Subtract, {whole, one}), whole);
  return is_positive ? quotient : w.select(by_zero, is_real ? plain : zero, quotient);
}

Value cast(Builder& w, const Value& x, DType type) {
  if (type == DType::Bool) return w.map(NotEqual, {x, w.like(x, 0)});
  if (type != DType::Int64 || !is_float(x.dtype)) return w.convert(x, type);
  const Value number = w.select(w.map(Equal, {x, x}), x, w.like(x, 0));
  const Value whole = w.convert(w.map(Maximum, {number, w.like(x, -0x1p63)}), type);
  return w.select(w.map(GreaterEqual, {x, w.like(x, 0x1p63)}),
                  w.splat(std::numeric_limits<std::int64_t>::max(), x.shape), whole);
}

Value narrow(Builder& w, const Value& x, DType storage) {
  const Value stored = w.convert(x, storage);
  // XLA would drop a pair of conversions between floats, to keep the excess precision.
  return w.convert(is_float(storage) ? w.barrier(stored) : stored, x.dtype);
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

Value apply_elementwise(Builder& w, const Facts& facts, const Expr& e, const Values& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  switch (e->op) {
    case Op::Cast: return cast(w, a, e->type);
    case Op::Narrow: return narrow(w, a, e->storage);
    case Op::Min: return w.join(Reduction::Min, a, b);
    case Op::Max: return w.join(Reduction::Max, a, b);
    case Op::Div: return true_quotient(w, a, b);
    case Op::FloorDiv:
    case Op::Mod: return divide(w, facts, e, a, b);
    case Op::ShiftLeft:
    case Op::ShiftRight: return shift(w, facts, e, a, b);
    default: break;
  }
  if (e->op == Op::Pow && !is_float(e->type)) return integer_power(w, facts, e, a, b);
  if (e->op >= Op::Floor && e->op <= Op::Round && !is_float(e->type)) return a;
  return w.map(primitive_of(e->op), operands);
}

}  // namespace opwright::portable
