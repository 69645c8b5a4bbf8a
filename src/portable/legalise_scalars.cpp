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
    if (old.primitive != Sigmoid) return copy(b_, old, x);
    const Value one = like(x[0], 1);
    return b_.map(Divide, {one, b_.map(Add, {one, b_.map(Exp, {b_.map(Negate, x)})})});
  }

  Value for_litert(const Instruction& old, const Values& x, bool is_integer) {
    if (old.primitive == Abs && is_integer) return b_.map(Maximum, {x[0], b_.map(Negate, x)});
    if (old.primitive == Exp || old.primitive == Log || old.primitive == Sqrt)
      return guarded(old.primitive, x[0]);
    if (old.primitive == Not) return negated(x[0]);
    if (old.primitive == Divide) return divided(x[0], x[1]);
    if (old.primitive == Multiply && !is_integer) return multiplied(x[0], x[1]);
    if (old.primitive != Remainder) return copy(b_, old, x);
    const Value rest = b_.map(Modulo, {b_.map(Abs, {x[0]}), b_.map(Abs, {x[1]})});
    return b_.select(b_.map(Less, {x[0], like(x[0], 0)}), b_.map(Negate, {rest}), rest);
  }

  /// The converter would multiply by a constant's reciprocal, which makes `41 / 41` less than 1. So
  /// this divisor depends on the dividend: it differs only where that is NaN.
  Value divided(const Value& a, const Value& b) {
    return b_.map(Divide, {a, b_.select(b_.map(Equal, {a, a}), b, like(b, 1))});
  }

  /// The converter would make any product with a constant zero into zero.
  Value multiplied(const Value& a, const Value& b) {
    const Value product = b_.map(Multiply, {a, b});
    for (const auto& [factor, other] : {std::pair(a, b), std::pair(b, a)}) {
      if (const Expr known = b_.splat_of(factor); known && known->value.real == 0)
        return b_.select(is_bounded(b_.map(Abs, {other})), product, like(a, NAN));
    }
    return product;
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
    return b_.select(is_small(x), b_.map(Multiply, {x, polynomial(x, terms)}),
                     b_.map(Subtract, {guarded(Exp, x), like(x, 1)}));
  }

  /// `2 * atanh(s)`, for `s = x / (2 + x)`.
  Value log1p(const Value& x) {
    std::vector<double> terms;
    for (int k = 1; k <= (x.dtype == DType::Float64 ? 19 : 9); k += 2) terms.push_back(2.0 / k);
    const Value s = b_.map(Divide, {x, b_.map(Add, {x, like(x, 2)})});
    return b_.select(is_small(x),
                     b_.map(Multiply, {s, polynomial(b_.map(Multiply, {s, s}), terms)}),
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
