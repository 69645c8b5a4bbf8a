#include <bit>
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

bool has_bitwise_ops(const Target& target) {
  return target.library == Library::Onnx && target.opset >= kOpsetOfBitwiseOps;
}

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
  explicit ScalarRules(Builder& builder) : b_(builder) {}

  Value operator()(const Instruction& old, const Values& x) {
    const bool is_integer = !is_float(old.result.dtype) && old.result.dtype != DType::Bool;
    switch (old.primitive) {
      case Expm1: return expm1(x[0]);
      case Log1p: return log1p(x[0]);
      case ShiftLeft: return b_.map(Multiply, {x[0], power(x[1])});
      case ShiftRight: return shifted_right(x[0], x[1]);
      case And:
      case Or:
      case Xor:
      case Not:
        if (is_integer && !has_bitwise_ops(b_.target()))
          return bitwise(old.primitive, x.front(), x.back());
        break;
      default: break;
    }
    return copy(b_, old, x);
  }

 private:
  Value like(const Value& model, double value) { return b_.scalar(model.dtype, value); }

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
                     b_.map(Subtract, {b_.map(Exp, {x}), like(x, 1)}));
  }

  /// `2 * atanh(s)`, for `s = x / (2 + x)`.
  Value log1p(const Value& x) {
    std::vector<double> terms;
    for (int k = 1; k <= (x.dtype == DType::Float64 ? 19 : 9); k += 2) terms.push_back(2.0 / k);
    const Value s = b_.map(Divide, {x, b_.map(Add, {x, like(x, 2)})});
    return b_.select(is_small(x),
                     b_.map(Multiply, {s, polynomial(b_.map(Multiply, {s, s}), terms)}),
                     b_.map(Log, {b_.map(Add, {x, like(x, 1)})}));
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
