#include "stablehlo/elementwise.h"

#include <limits>

namespace opwright::stablehlo {
namespace {

/// Null for the operations that need more than one op.
const char* name_of(Op op) {
  switch (op) {
    case Op::Add: return "add";
    case Op::Sub: return "subtract";
    case Op::Mul: return "multiply";
    case Op::Div: return "divide";
    case Op::Neg: return "negate";
    case Op::Abs: return "abs";
    case Op::Pow: return "power";
    case Op::Floor: return "floor";
    case Op::Ceil: return "ceil";
    case Op::Round: return "round_nearest_even";
    case Op::Sqrt: return "sqrt";
    case Op::Exp: return "exponential";
    case Op::Expm1: return "exponential_minus_one";
    case Op::Log: return "log";
    case Op::Log1p: return "log_plus_one";
    case Op::Tanh: return "tanh";
    case Op::Sigmoid: return "logistic";
    case Op::Sin: return "sine";
    case Op::Cos: return "cosine";
    case Op::And: return "and";
    case Op::Or: return "or";
    case Op::Xor: return "xor";
    case Op::Not: return "not";
    case Op::ShiftLeft: return "shift_left";
    case Op::ShiftRight: return "shift_right_arithmetic";
    default: return nullptr;
  }
}

Value filled(Writer& writer, const Value& model, double value) {
  return writer.splat(number(model.dtype, value), model.shape);
}

/// Python's quotient or remainder, from those that truncate.
Value divide(Writer& w, const Facts& facts, const Expr& e, const Value& a, const Value& b) {
  const bool is_real = is_float(e->type);
  const bool is_positive = !is_real && facts.proves(lt(0, e[1]));
  if (is_positive && facts.proves(le(0, e[0])))
    return w.map(e->op == Op::Mod ? "remainder" : "divide", {a, b});

  const Value zero = filled(w, a, 0);
  const Value one = filled(w, a, 1);
  const Value by_zero = w.compare("EQ", b, zero);
  const Value divisor = is_real || is_positive ? b : w.select(by_zero, one, b);
  const Value rest = w.map("remainder", {a, divisor});
  const Value differ = w.select(w.compare("LT", divisor, zero), w.compare("GT", rest, zero),
                                w.compare("LT", rest, zero));
  if (e->op == Op::Mod) return w.select(differ, w.map("add", {rest, divisor}), rest);

  const Value plain = w.map("divide", {a, divisor});
  const Value whole =
      is_real ? w.map("round_nearest_even", {w.map("divide", {w.map("subtract", {a, rest}), b})})
              : plain;
  const Value quotient = w.select(differ, w.map("subtract", {whole, one}), whole);
  return is_positive ? quotient : w.select(by_zero, is_real ? plain : zero, quotient);
}

Value cast(Writer& w, const Value& x, DType type) {
  if (type == DType::Bool) return w.compare("NE", x, filled(w, x, 0));
  if (type != DType::Int64 || !is_float(x.dtype)) return w.convert(x, type);
  const Value number = w.select(w.compare("EQ", x, x), x, filled(w, x, 0));
  const Value whole = w.convert(w.map("maximum", {number, filled(w, x, -0x1p63)}), type);
  return w.select(w.compare("GE", x, filled(w, x, 0x1p63)),
                  w.splat(std::numeric_limits<std::int64_t>::max(), x.shape), whole);
}

Value narrow(Writer& w, const Value& x, DType storage) {
  const Value stored = w.convert(x, storage);
  // XLA would drop a pair of conversions between floats, to keep the excess precision.
  return w.convert(is_float(storage) ? w.map("optimization_barrier", {stored}) : stored, x.dtype);
}

}  // namespace

Value apply_elementwise(Writer& w, const Facts& facts, const Expr& e, const Values& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  switch (e->op) {
    case Op::Cast: return cast(w, a, e->type);
    case Op::Narrow: return narrow(w, a, e->storage);
    case Op::Select: return w.select(a, operands[1], b);
    case Op::Min: return w.join(Reduction::Min, a, b);
    case Op::Max: return w.join(Reduction::Max, a, b);
    case Op::FloorDiv:
    case Op::Mod: return divide(w, facts, e, a, b);
    case Op::Lt: return w.compare("LT", a, b);
    case Op::Le: return w.compare("LE", a, b);
    case Op::Eq: return w.compare("EQ", a, b);
    case Op::Ne: return w.compare("NE", a, b);
    default: break;
  }
  // Shape refinement folds only some ops, so sizes and conditions on them keep to those.
  if (e->op == Op::Neg && !is_float(e->type)) return w.map("subtract", {filled(w, a, 0), a});
  if (e->op == Op::Not && e->type == DType::Bool && a.shape.empty())
    return w.select(a, filled(w, a, 0), filled(w, a, 1));
  if (e->op == Op::Abs && !is_float(e->type))
    return w.map("maximum", {a, w.map("subtract", {filled(w, a, 0), a})});
  if (e->op == Op::Pow && !is_float(e->type))
    return w.select(w.compare("LT", b, filled(w, b, 0)), filled(w, a, 0), w.map("power", operands));
  // XLA would multiply by the reciprocal, and `floor(n * i / W)` could then come out one short.
  if (e->op == Op::Div && !e->reads_memory && !a.shape.empty())
    return w.map("divide", {a, w.map("optimization_barrier", {b})});
  const char* name = name_of(e->op);
  expect(name != nullptr, "an operation has no StableHLO form");
  return w.map(name, operands);
}

}  // namespace opwright::stablehlo
