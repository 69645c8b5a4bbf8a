#include "support/dtype.h"

#include <gtest/gtest.h>

#include <cmath>

namespace opwright {
namespace {

double value_of(std::uint16_t bits, DType dtype) {
  return read_element(&bits, dtype).real;
}

std::uint16_t bits_of(double value, DType dtype) {
  std::uint16_t bits = 0;
  write_element(&bits, dtype, {.real = value});
  return bits;
}

/// Goes through every finite value, and the point halfway to the next.
void expect_nearest_even(DType dtype, std::uint16_t infinity) {
  for (std::uint16_t bits = 0; bits < infinity; ++bits) {
    const double value = value_of(bits, dtype);
    ASSERT_EQ(bits_of(value, dtype), bits);
    ASSERT_EQ(bits_of(-value, dtype), bits | 0x8000);
    const double step =
        bits + 1 < infinity ? value_of(bits + 1, dtype) - value : value - value_of(bits - 1, dtype);
    const auto halfway = static_cast<float>(value + (step / 2));
    ASSERT_EQ(bits_of(std::nextafter(halfway, 0.0F), dtype), bits);
    ASSERT_EQ(bits_of(halfway, dtype), bits + (bits % 2));
    ASSERT_EQ(bits_of(std::nextafter(halfway, INFINITY), dtype), bits + 1);
  }
  EXPECT_EQ(value_of(infinity, dtype), INFINITY);
  EXPECT_TRUE(std::isnan(value_of(bits_of(NAN, dtype), dtype)));
}

TEST(DType, Float16RoundsToNearestEven) {
  EXPECT_EQ(value_of(0x0001, DType::Float16), 0x1p-24);
  EXPECT_EQ(value_of(0x7bff, DType::Float16), 65504);
  expect_nearest_even(DType::Float16, 0x7c00);
}

TEST(DType, BFloat16RoundsToNearestEven) {
  EXPECT_EQ(value_of(0x3fc0, DType::BFloat16), 1.5);
  expect_nearest_even(DType::BFloat16, 0x7f80);
}

TEST(DType, IntegersWrapWhenStored) {
  const auto stored = [](DType dtype, std::int64_t value) {
    std::uint64_t element = 0;
    write_element(&element, dtype, {.integer = value});
    return read_element(&element, dtype).integer;
  };
  EXPECT_EQ(stored(DType::Bool, 256), 1);
  EXPECT_EQ(stored(DType::Int8, 200), -56);
  EXPECT_EQ(stored(DType::UInt8, -1), 255);
  EXPECT_EQ(stored(DType::Int16, 40000), -25536);
  EXPECT_EQ(stored(DType::Int32, 0x180000000), -0x80000000LL);
  EXPECT_EQ(stored(DType::UInt32, -1), 0xffffffffLL);
}

}  // namespace
}  // namespace opwright
