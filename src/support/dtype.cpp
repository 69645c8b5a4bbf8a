#include "support/dtype.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace opwright {
namespace {

struct Row {
  std::string_view name;
  int bytes;
};

constexpr std::array<Row, 13> kRows = {{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
}};

template <typename T>
T read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <typename T, typename Wide>
void write(void* address, Wide wide) {
  const auto value = static_cast<T>(wide);
  std::memcpy(address, &value, sizeof(T));
}

float from_float16(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float magnitude = exponent == 0 ? std::ldexp(fraction, -24)  //
                                  : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

int to_float16(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  const int exponent = magnitude < 0x1p-14F ? -14 : std::ilogb(magnitude);
  // The leading one, and a carry out of the fraction, add themselves to the exponent field.
  const auto significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + significand);
}

std::uint32_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | 0x40;
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

}  // namespace

std::string_view name_of(DType dtype) {
  return kRows[static_cast<std::size_t>(dtype)].name;
}

int bytes_of(DType dtype) {
  return kRows[static_cast<std::size_t>(dtype)].bytes;
}

std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t i = 0; i < kRows.size(); ++i) {
    if (kRows[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

Scalar read_element(const void* address, DType dtype) {
  switch (dtype) {
    case DType::Bool: return {.integer = read<std::uint8_t>(address) != 0 ? 1 : 0};
    case DType::Int8: return {.integer = read<std::int8_t>(address)};
    case DType::Int16: return {.integer = read<std::int16_t>(address)};
    case DType::Int32: return {.integer = read<std::int32_t>(address)};
    case DType::UInt64:
    case DType::Int64: return {.integer = read<std::int64_t>(address)};
    case DType::UInt8: return {.integer = read<std::uint8_t>(address)};
    case DType::UInt16: return {.integer = read<std::uint16_t>(address)};
    case DType::UInt32: return {.integer = read<std::uint32_t>(address)};
    case DType::Float16: return {.real = from_float16(read<std::uint16_t>(address))};
    case DType::BFloat16:
      return {.real = std::bit_cast<float>(std::uint32_t{read<std::uint16_t>(address)} << 16)};
    case DType::Float32: return {.real = read<float>(address)};
    case DType::Float64: return {.real = read<double>(address)};
  }
  return {};
}

void write_element(void* address, DType dtype, Scalar value) {
  const auto single = static_cast<float>(value.real);
  switch (dtype) {
    case DType::Bool: write<std::uint8_t>(address, value.integer != 0); break;
    case DType::Int8:
    case DType::UInt8: write<std::uint8_t>(address, value.integer); break;
    case DType::UInt16:
    case DType::Int16: write<std::uint16_t>(address, value.integer); break;
    case DType::Int32:
    case DType::UInt32: write<std::uint32_t>(address, value.integer); break;
    case DType::UInt64:
    case DType::Int64: write<std::int64_t>(address, value.integer); break;
    case DType::Float16: write<std::uint16_t>(address, to_float16(single)); break;
    case DType::BFloat16: write<std::uint16_t>(address, to_bfloat16(single)); break;
    case DType::Float32: write<float>(address, single); break;
    case DType::Float64: write<double>(address, value.real); break;
  }
}

}  // namespace opwright
