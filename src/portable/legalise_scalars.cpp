#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <ranges>

#include "analysis/variables.h"
#include "portable/legalise.h"
#include "portable/replay.h"

namespace opwright::portable {
namespace {

using enum Primitive;

constexpr int kBits = 64;
constexpr int kOpsetOfBitwiseOps = 18;
/// Up to this magnitude, `exp(x) - 1` and `log(1 + x)` would lose digits.
constexpr double kSmall = 0.25;
/// Further than this from 0 and from 1, no optimiser takes a scalar for either.
constexpr double kNearlyNeutral = 1e-4;
constexpr std::array kArithmetic = {Add, Subtract, Multiply, Divide};

std::int64_t power_of_two(std::int64_t exponent) {
  return static_cast<std::int64_t>(std::uint64_t{1} << exponent);
}

Value table_of(Builder& builder, const Axes& integers) {
  const auto held = std::make_shared<Axes>(integers);
  return builder.table(std::make_shared<Array>(
      dense_array({held, held->data()}, DType::Int64, {std::ssize(integers)})));
}

class ScalarRules {
 public:
  explicit ScalarRules(Builder& builder) : b_(builder), library_(builder.target().library) {}

  Value operator()(const Instruction& old, const Values& x) {
    const bool is_integer = !is_float(old.result.dtype) && old.result.dtype != DType::Bool;
    if (library_ == Library::TensorFlow) return copy(b_, old, x);
    switch (old.primitive) {
      case Select:
        if (is_float(old.result.dtype)) return chosen(x[0], x[1], x[2]);
        break;
      case Expm1: return expm1(x[0]);
      case Log1p: return log1p(x[0]);
      case ShiftLeft: return b_.map(Multiply, {x[0], power(x[1])});
      case ShiftRight: return shifted_right(x[0], x[1]);
      case And:
      case Or:
      case Xor:
      case Not:
        if (is_integer && (library_ == Library::LiteRt || b_.target().opset < kOpsetOfBitwiseOps))
          return bitwise(old.primitive, x.front(), x.back());
        break;
      default: break;
    }
    return library_ == Library::Onnx ? for_onnx(old, x) : for_litert(old, x, is_integer);
  }

 private:
  /// ONNX Runtime's sigmoid is zero from -18 down.
  Value for_onnx(const Instruction& old, const Values& x) {
    if (is_float(old.result.dtype) && contains(kArithmetic, old.primitive))
      return b_.reshape(b_.map(old.primitive, with_no_neutral_scalar(x)), old.result.shape);
    if (old.primitive != Sigmoid) return copy(b_, old, x);
    const Value one = like(x[0], 1);
    return b_.map(Divide, {one, b_.map(Add, {one, b_.map(Exp, {b_.map(Negate, x)})})});
  }

  /// ONNX Script's optimiser drops a term of 1e-8 or a factor of 1.00001, unless it has an axis.
  /// Any scalar may turn out to be a constant of the model.
  Values with_no_neutral_scalar(const Values& x) {
    const auto may_be_dropped = [&](const Value& each) {
      const Expr known = b_.splat_of(each);
      const double value = known ? known->value.real : 0;
      return each.rank() == 0 && std::min(std::abs(value), std::abs(value - 1)) < kNearlyNeutral;
    };
    const Exprs ones(std::max<std::size_t>({1, x[0].shape.size(), x[1].shape.size()}), 1);
    return mapped(
        x, [&](const Value& each) { return may_be_dropped(each) ? b_.reshape(each, ones) : each; });
  }

  Value for_litert(const Instruction& old, const Values& x, bool is_integer) {
    if (old.primitive == Abs && is_integer) return b_.map(Maximum, {x[0], b_.map(Negate, x)});
    if (old.primitive == Exp || old.primitive == Log || old.primitive == Sqrt)
      return guarded(old.primitive, x[0]);
    if (old.primitive == Not) return negated(x[0]);
    if (old.primitive == Divide) return b_.map(Divide, {x[0], hidden(x[1], x[0])});
    if (!is_integer && old.primitive == Negate) return minus(x[0]);
    if (!is_integer && contains(kArithmetic, old.primitive)) {
      if (is_zero(x[1])) return b_.map(old.primitive, {x[0], hidden(x[1], x[0])});
      if (is_zero(x[0])) return b_.map(old.primitive, {hidden(x[0], x[1]), x[1]});
    }
    if (old.primitive != Remainder) return copy(b_, old, x);
    const Value rest = b_.map(Modulo, {b_.map(Abs, {x[0]}), b_.map(Abs, {x[1]})});
    return b_.select(b_.map(Less, {x[0], like(x[0], 0)}), b_.map(Negate, {rest}), rest);
  }

  bool is_zero(const Value& x) const {
    const Expr known = b_.splat_of(x);
    return known && is_constant(known, 0);
  }

  bool is_minus_zero(const Value& x) const {
    return is_zero(x) && std::signbit(b_.splat_of(x)->value.real);
  }

  /// XNNPACK negates 0 to 0.
  Value minus(const Value& x) { return b_.map(Multiply, {x, like(x, -1)}); }

  /// A choice of floats that keeps a -0. LiteRT's converter drops the sign from a constant one.
  /// ONNX Runtime drops it from Where's first branch, and trades a Not for the branches' order.
  Value chosen(const Value& condition, const Value& a, const Value& b) {
    const Value one = like(a, 1);
    if (library_ == Library::LiteRt) {
      const Value first = is_minus_zero(a) ? minus(b_.select(condition, like(a, 0), one)) : a;
      const Value second = is_minus_zero(b) ? minus(b_.select(condition, one, like(a, 0))) : b;
      return b_.select(condition, first, second);
    }
    if (b_.splat_of(a) && !is_minus_zero(a)) return b_.select(condition, a, b);
    const Value opposite = b_.map(Xor, {condition, b_.constant(boolean(true), DType::Bool)});
    if (b_.splat_of(b) && !is_minus_zero(b)) return b_.select(opposite, b, a);
    return b_.map(Multiply, {b_.select(opposite, one, a), b_.select(condition, one, b)});
  }

  /// An operand that depends on the other, and differs only where that is NaN. The converter would
  /// multiply by a constant's reciprocal, which makes `41 / 41` less than 1, and would fold a zero.
  Value hidden(const Value& operand, const Value& other) {
    return chosen(b_.map(Equal, {other, other}), operand, like(operand, 1));
  }

  /// Whether it is neither NaN nor positive infinity.
  Value is_bounded(const Value& x) {
    return b_.map(LessEqual, {x, like(x, std::numeric_limits<float>::max())});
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

  /// XNNPACK's `exp` and `log` give numbers for NaN and infinity. Its `rsqrt`, which the converter
  /// would make of a quotient by a bare root, gives NaN for 0.
  Value guarded(Primitive function, const Value& x) {
    const Value plain = b_.map(function, {x});
    return library_ == Library::LiteRt ? b_.select(is_bounded(x), plain, x) : plain;
  }

  Value like(const Value& model, double value) { return b_.like({-1, model.dtype}, value); }

  /// Of the lowest power first.
  Value polynomial(const Value& x, const std::vector<double>& coefficients) {
    Value sum = like(x, coefficients.back());
    for (const double each : coefficients | std::views::reverse | std::views::drop(1))
      sum = b_.map(Add, {b_.map(Multiply, {sum, x}), like(x, each)});
    return sum;
  }

  Value is_small(const Value& x) { return b_.map(Less, {b_.map(Abs, {x}), like(x, kSmall)}); }

  Value expm1(const Value& x) {
    std::vector<double> terms = {1};
    for (int k = 2; k <= (x.dtype == DType::Float64 ? 13 : 7); ++k)
      terms.push_back(terms.back() / k);
    return chosen(is_small(x), b_.map(Multiply, {x, polynomial(x, terms)}),
                  b_.map(Subtract, {guarded(Exp, x), like(x, 1)}));
  }

  /// `2 * atanh(s)`, for `s = x / (2 + x)`.
  Value log1p(const Value& x) {
    std::vector<double> terms;
    for (int k = 1; k <= (x.dtype == DType::Float64 ? 19 : 9); k += 2) terms.push_back(2.0 / k);
    const Value s = b_.map(Divide, {x, b_.map(Add, {x, like(x, 2)})});
    return chosen(is_small(x), b_.map(Multiply, {s, polynomial(b_.map(Multiply, {s, s}), terms)}),
                  guarded(Log, b_.map(Add, {x, like(x, 1)})));
  }

  Value power(const Value& count) {
    if (const Expr known = b_.splat_of(count))
      return b_.expand(b_.constant(power_of_two(known->value.integer)), count.shape);
    const Value flat = b_.reshape(count, {product_of(count.shape)});
    return b_.reshape(b_.gather(powers_of_two(b_), flat, 0), count.shape);
  }

  /// The last power is negative.
  Value shifted_right(const Value& x, const Value& count) {
    const Value quotient = b_.map(FloorDivide, {x, power(count)});
    if (const Expr known = b_.splat_of(count); known && known != kBits - 1) return quotient;
    const Value sign = b_.select(b_.map(Less, {x, like(x, 0)}), like(x, -1), like(x, 0));
    return b_.select(b_.map(Less, {count, like(count, kBits - 1)}), quotient, sign);
  }

  Value bitwise(Primitive primitive, const Value& a, const Value& b) {
    if (primitive == Not) return b_.map(Subtract, {like(a, -1), a});
    const Value both = b_.convert(b_.splat_of(a) ? common_bits(b, a) : common_bits(a, b), a.dtype);
    if (primitive == And) return both;
    const Value either = b_.map(Add, {b_.map(Subtract, {a, both}), b});
    return primitive == Or ? either : b_.map(Subtract, {either, both});
  }

  /// Along a new axis, a product moves each bit to where the sign is.
  Value common_bits(const Value& a, const Value& b) {
    const Expr known = b_.splat_of(b);
    const auto mask = static_cast<std::uint64_t>(known ? known->value.integer : -1);
    const Value wide = b_.convert(a, DType::Int64);
    if (std::has_single_bit(mask + 1) && std::bit_width(mask) < kBits - 1)
      return b_.map(Modulo, {wide, b_.constant(static_cast<std::int64_t>(mask + 1))});
    Axes weights;
    Axes shifts;
    for (int k = 0; k < kBits; ++k) {
      if (((mask >> k) & 1) == 0) continue;
      weights.push_back(power_of_two(k));
      shifts.push_back(power_of_two(kBits - 1 - k));
    }
    const Exprs shape = b_.map(And, {a, b}).shape;
    const Value row = b_.reshape(table_of(b_, shifts), {1, std::ssize(shifts)});
    const auto bits_of = [&](const Value& x) {
      const Value column = b_.reshape(b_.expand(x, shape), {product_of(shape), 1});
      return b_.map(Less, {b_.map(Multiply, {column, row}), like(row, 0)});
    };
    Value bits = bits_of(wide);
    if (!known) bits = b_.map(And, {bits, bits_of(b_.convert(b, DType::Int64))});
    const Value terms = b_.select(bits, b_.reshape(table_of(b_, weights), row.shape), like(row, 0));
    return b_.reshape(b_.reduce(Reduction::Sum, terms, {1}), shape);
  }

  Builder& b_;
  Library library_;
};

}  // namespace

Value powers_of_two(Builder& builder) {
  Axes powers;
  for (int k = 0; k < kBits; ++k) powers.push_back(power_of_two(k));
  return table_of(builder, powers);
}

Region legalise_scalars(const Region& body, Builder builder) {
  return replay(body, builder, ScalarRules(builder));
}

}  // namespace opwright::portable
