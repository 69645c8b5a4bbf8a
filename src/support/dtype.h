#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace opwright {

/// How a tensor's elements are stored.
enum class DType : std::uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  /// Only of inputs and results. In the IR its bits are an Int64, and ordered as such.
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

/// NumPy's name for it.
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
int bytes_of(DType dtype);

constexpr bool is_float(DType dtype) {
  return dtype >= DType::Float16;
}
constexpr bool is_integer(DType dtype) {
  return dtype != DType::Bool && !is_float(dtype);
}

constexpr bool is_unsigned(DType dtype) {
  return dtype >= DType::UInt8 && dtype <= DType::UInt64;
}
/// Whether its elements take all 64 bits of their widened type.
constexpr bool is_long(DType dtype) {
  return dtype == DType::Int64 || dtype == DType::UInt64;
}
/// Whether an int32 holds each value of an integer dtype.
constexpr bool fits_int32(DType dtype) {
  return is_integer(dtype) && !is_long(dtype) && dtype != DType::UInt32;
}

/// The type that arithmetic on such elements uses: Bool, Int64, Float32 or Float64.
constexpr DType widened(DType dtype) {
  if (is_integer(dtype)) return DType::Int64;
  return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32 : dtype;
}

/// A value of a widened type, which is known from context. Bool and Int64 use `integer`; the
/// floats use `real`.
struct Scalar {
  std::int64_t integer = 0;
  double real = 0;
};

Scalar read_element(const void* address, DType dtype);

/// Narrows: integers wrap, and floats round to nearest even.
void write_element(void* address, DType dtype, Scalar value);

}  // namespace opwright
