#include "elaborate/bit_casts.h"

#include <cmath>

#include "elaborate/text.h"

namespace opwright::elaboration {
namespace {

constexpr std::int64_t kHalfSign = 0x8000;
constexpr std::int64_t kHalfInfinity = 0x7c00;
/// A float16's exponent and fraction are so much further up in a float32.
constexpr int kHalfShift = 13;
/// The ratio that the two biases of the exponent make.
constexpr double kHalfScale = 0x1p112;

Expr left(const Expr& e, int count) {
  return make(Op::ShiftLeft, {e, count});
}

Expr right(const Expr& e, int count) {
  return make(Op::ShiftRight, {e, count});
}

Expr bits_of(const Expr& e, DType dtype) {
  if (!is_float(dtype)) return cast(DType::Int64, e);
  const Expr held = narrow(dtype, e);
  Expr bits = bitcast(DType::Int64, held);
  if (bytes_of(dtype) > 2) return bits;
  if (dtype == DType::BFloat16) return right(bits, 16);
  const Expr size = make(Op::Abs, {held});
  const Expr scaled = select(lt(size, number(DType::Float32, INFINITY)),
                             size * number(DType::Float32, 1 / kHalfScale), size);
  return (right(bits, 16) & kHalfSign) |
         (right(bitcast(DType::Int64, scaled), kHalfShift) & (kHalfSign - 1));
}

Expr of_bits(const Expr& bits, DType dtype) {
  if (dtype == DType::Bool) return ne(narrow(DType::UInt8, bits), 0);
  if (!is_float(dtype)) return narrow(dtype, bits);
  if (bytes_of(dtype) > 2) return bitcast(dtype, bits);
  if (dtype == DType::BFloat16) return bitcast(DType::Float32, left(bits, 16));
  const Expr size = bits & (kHalfSign - 1);
  const Expr moved = left(bits & kHalfSign, 16) | left(size, kHalfShift);
  return select(lt(size, kHalfInfinity),
                bitcast(DType::Float32, moved) * number(DType::Float32, kHalfScale),
                bitcast(DType::Float32, moved | 0x7f800000));
}

}  // namespace

Number reinterpreted(Builder& builder, const Number& value, DType dtype) {
  const DType from = numpy_dtype(value.type);
  if (bytes_of(from) != bytes_of(dtype)) {
    builder.fail(ErrorKind::Type, "`view` takes the bits as another dtype of the same size, but " +
                                      shown(from) + " and " + shown(dtype) +
                                      " differ; split or join them with shifts");
  }
  if (from == dtype) return cast_to(builder, value, dtype);
  if (dtype == DType::UInt32) builder.note_uint32_cast(value.expr);
  return {of_bits(bits_of(value.expr, from), dtype), {dtype}, true};
}

}  // namespace opwright::elaboration
