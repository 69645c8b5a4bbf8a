#include "elaborate/unsigned_long.h"

#include <bit>
#include <limits>

namespace opwright::elaboration {
namespace {

constexpr std::int64_t kSignBit = std::numeric_limits<std::int64_t>::min();

Expr shifted_right(const Expr& e, const Expr& count) {
  const Expr mask = ~make(Op::ShiftLeft, {-1, 64 - count});
  return select(lt(count, 64), make(Op::ShiftRight, {e, count}) & mask, 0);
}

Expr is_at_least(const Expr& a, const Expr& b) {
  return cast(DType::Int64, le(in_signed_order(b), in_signed_order(a)));
}

/// Half of `a` is a signed number, and its quotient leaves at most one more to be found.
Expr quotient(const Expr& a, const Expr& b) {
  const Expr guess = select(lt(b, 0), 0, shifted_right(a, 1) / b * 2);
  return guess + is_at_least(a - guess * b, b);
}

}  // namespace

Expr in_signed_order(const Expr& e) {
  return make(Op::Xor, {e, kSignBit});
}

Expr apply_unsigned(Op op, const Expr& a, const Expr& b) {
  const auto divisor = static_cast<std::uint64_t>(as_integer(b).value_or(0));
  const bool is_shift = std::has_single_bit(divisor);
  switch (op) {
    case Op::ShiftRight: return shifted_right(a, b);
    case Op::FloorDiv:
      return is_shift ? shifted_right(a, std::countr_zero(divisor)) : quotient(a, b);
    case Op::Mod: return is_shift ? a & (b - 1) : a - quotient(a, b) * b;
    case Op::Min:
    case Op::Max: return in_signed_order(make(op, {in_signed_order(a), in_signed_order(b)}));
    default: return make(op, {a, b});
  }
}

Expr unsigned_to_float(DType type, const Expr& e) {
  // The lowest bit stays, as it decides a tie in rounding.
  const Expr half = cast(type, shifted_right(e, 1) | (e & 1));
  return select(lt(e, 0), half + half, cast(type, e));
}

Expr float_to_unsigned(const Expr& e) {
  const Expr middle = number(e->type, 0x1p63);
  return select(le(middle, e), cast(DType::Int64, e - middle) | kSignBit,
                maximum(cast(DType::Int64, e), 0));
}

}  // namespace opwright::elaboration
