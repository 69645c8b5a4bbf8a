#include "portable/legalise.h"
#include "portable/replay.h"

namespace opwright::portable {
namespace {

using enum Primitive;

/// The dtype that holds another's values, and that every library has all its kernels for.
DType holder_of(DType dtype) {
  if (is_float(dtype)) return widened(dtype);
  if (dtype == DType::Bool) return dtype;
  return fits_int32(dtype) ? DType::Int32 : DType::Int64;
}

/// By arithmetic, as converters drop a pair of casts and some kernels saturate.
Value wrapped(Builder& b, Value x, DType dtype) {
  const bool is_signed = dtype == DType::Int8 || dtype == DType::Int16;
  const std::int64_t count = std::int64_t{1} << (8 * bytes_of(dtype));
  x = b.convert(x, holder_of(dtype));
  const Value half = b.constant(count / 2, x.dtype);
  const Value rest =
      b.map(Modulo, {is_signed ? b.map(Add, {x, half}) : x, b.constant(count, x.dtype)});
  return is_signed ? b.map(Subtract, {rest, half}) : rest;
}

bool is_looked_up(const Instruction& old, Library library) {
  if (old.primitive == Table) return true;
  return (old.primitive == Reshape || old.primitive == Gather) &&
         (library != Library::LiteRt || bytes_of(old.result.dtype) == 1);
}

Value rewritten(Builder& b, const Instruction& old, Values operands) {
  const DType dtype = old.result.dtype;
  if (old.primitive == Convert) {
    const Value& x = operands[0];
    return is_float(dtype) || is_long(dtype) || holder_of(dtype) == dtype
               ? b.convert(x, is_long(dtype) ? DType::Int64 : dtype)
               : wrapped(b, x, dtype);
  }
  if (!is_looked_up(old, b.target().library)) {
    for (Value& operand : operands) operand = b.convert(operand, holder_of(operand.dtype));
    return b.op(old.primitive, operands, holder_of(dtype), old.result.shape, old.properties);
  }
  return b.op(old.primitive, operands, operands.empty() ? dtype : operands[0].dtype,
              old.result.shape, old.properties);
}

}  // namespace

Region legalise_types(const Region& body, Builder builder) {
  const auto rule = [&](const Instruction& old, const Values& operands) {
    return rewritten(builder, old, operands);
  };
  return replay(body, builder, rule, holder_of);
}

}  // namespace opwright::portable
