#include <algorithm>
#include <array>
#include <limits>

#include "analysis/variables.h"
#include "portable/legalise.h"
#include "portable/replay.h"

namespace opwright::portable {
namespace {

using enum Primitive;

class LiteRtRules {
 public:
  explicit LiteRtRules(Builder& builder) : b_(builder) {}

  Value operator()(const Instruction& old, const Values& x) {
    if (old.primitive == Not) return negated(x[0]);
    if (old.primitive == Remainder) return remainder(x[0], x[1]);
    if (!is_float(old.result.dtype))
      return old.primitive == Abs ? b_.map(Maximum, {x[0], b_.map(Negate, x)}) : copy(b_, old, x);
    switch (old.primitive) {
      case Exp:
      case Log:
      case Sqrt: return guarded(old.primitive, x[0]);
      case Constant:
        if (old.result.dtype == DType::Float32 && is_minus_zero(old.get<Expr>("value")))
          return minus_zero();
        break;
      case Pad:
        if (is_minus_zero(old.get<Expr>("value"))) return padded_with_minus_zero(old, x[0]);
        break;
      case Negate: return minus(x[0]);
      case Divide: return b_.map(Divide, {x[0], hidden(x[1], x[0])});
      case Add:
      case Subtract:
      case Multiply:
        if (is_zero(x[1])) return b_.map(old.primitive, {x[0], hidden(x[1], x[0])});
        if (is_zero(x[0])) return b_.map(old.primitive, {hidden(x[0], x[1]), x[1]});
        break;
      default: break;
    }
    return copy(b_, old, x);
  }

 private:
  bool is_zero(const Value& x) const {
    const Expr known = b_.splat_of(x);
    return known && is_constant(known, 0);
  }

  /// XNNPACK negates 0 to 0.
  Value minus(const Value& x) { return b_.map(Multiply, {x, b_.scalar(x.dtype, -1)}); }

  /// The converter drops the sign from a constant -0, so this one depends on an operand.
  Value minus_zero() {
    const Value one = b_.scalar(DType::Float32, 1);
    Value probe = one;
    for (const Value& x : b_.arguments()) {
      const Expr size = product_of(x.shape);
      const Value first = b_.slice(b_.reshape(x, {size}), 0, 0, minimum(size, 1));
      const Value sum = b_.reduce(Reduction::Sum, b_.convert(first, one.dtype), {0});
      probe = b_.map(Add, {probe, sum});
    }
    const Value always =
        b_.map(Or, {b_.map(Equal, {probe, probe}), b_.map(NotEqual, {probe, probe})});
    return minus(b_.select(always, b_.scalar(one.dtype, 0), one));
  }

  Value padded_with_minus_zero(Instruction pad, const Value& x) {
    std::ranges::find(pad.properties, "value", &Property::name)->value = number(x.dtype, 0);
    return minus(copy(b_, pad, {minus(x)}));
  }

  /// An operand that depends on the other, and differs only where that is NaN. The converter would
  /// multiply by a constant's reciprocal, which makes `41 / 41` less than 1, and would fold a zero.
  Value hidden(const Value& operand, const Value& other) {
    return b_.select(b_.map(Equal, {other, other}), operand, b_.scalar(operand.dtype, 1));
  }

  /// XNNPACK's `exp` and `log` give numbers for NaN and infinity. Its `rsqrt`, which the converter
  /// would make of a quotient by a bare root, gives NaN for 0.
  Value guarded(Primitive function, const Value& x) {
    const Value largest = b_.scalar(x.dtype, std::numeric_limits<float>::max());
    return b_.select(b_.map(LessEqual, {x, largest}), b_.map(function, {x}), x);
  }

  Value remainder(const Value& a, const Value& b) {
    const Value rest = b_.map(Modulo, {b_.map(Abs, {a}), b_.map(Abs, {b})});
    return b_.select(b_.map(Less, {a, b_.scalar(a.dtype, 0)}), b_.map(Negate, {rest}), rest);
  }

  /// The converter would make `not a < b` into `a >= b`, which differs for NaN.
  Value negated(const Value& truth) {
    constexpr std::array kOpposites = {std::pair(Less, GreaterEqual), std::pair(LessEqual, Greater),
                                       std::pair(Greater, LessEqual),
                                       std::pair(GreaterEqual, Less)};
    if (const Instruction* reshape = b_.made_by(truth, Reshape))
      return b_.reshape(negated(reshape->operands[0]), truth.shape);
    for (const auto& [comparison, opposite] : kOpposites) {
      const Instruction* found = b_.made_by(truth, comparison);
      if (found == nullptr || !is_float(found->operands[0].dtype)) continue;
      Value any = b_.map(opposite, found->operands);
      for (const Value& x : found->operands) any = b_.map(Or, {any, b_.map(NotEqual, {x, x})});
      return any;
    }
    return b_.map(Not, {truth});
  }

  Builder& b_;
};

}  // namespace

Region legalise_litert_scalars(const Region& body, Builder builder) {
  return replay(body, builder, LiteRtRules(builder));
}

}  // namespace opwright::portable
