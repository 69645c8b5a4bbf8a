#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "guarded.h"
#include "runtime/abi.h"

namespace opwright::runtime {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

std::int64_t word(DType dtype) {
  return static_cast<std::int64_t>(dtype);
}

template <typename T>
void expect_filled(DType dtype, std::int64_t bits) {
  for (const std::int64_t count : {0, 1, 15, 64, 65, 700001}) {
    const Guarded<T> values(count + 1);
    values[0] = 3;
    ow_fill(values.data() + 1, word(dtype), count, bits);
    EXPECT_EQ(values[0], 3);
    EXPECT_EQ(std::count(values.data() + 1, values.data() + 1 + count, static_cast<T>(bits)),
              count);
  }
}

TEST(Fill, UsesTheLowBytes) {
  for (const std::int64_t bits : {0L, -1L, 0x0123456789abcdefL}) {
    expect_filled<std::int8_t>(DType::Int8, bits);
    expect_filled<std::int16_t>(DType::BFloat16, bits);
    expect_filled<std::int32_t>(DType::Float32, bits);
    expect_filled<std::int64_t>(DType::Int64, bits);
  }
}

template <typename T>
T merged(DType dtype, int combine, T first, const std::vector<T>& parts) {
  ow_merge(&first, parts.data(), word(dtype), combine, 1, std::ssize(parts), 1);
  return first;
}

TEST(Merge, RoundsFloatSumsOnce) {
  EXPECT_EQ(merged<float>(DType::Float32, 1, 0x1p24F, {1, 1, 1, 1}), 0x1p24F + 4);
  EXPECT_EQ(merged<float>(DType::Float32, 1, 5, {}), 5);
}

TEST(Merge, ExtremesPropagateNan) {
  for (const int combine : {2, 3}) {
    EXPECT_TRUE(std::isnan(merged<double>(DType::Float64, combine, 7, {kNan, 2})));
    EXPECT_TRUE(std::isnan(merged<double>(DType::Float64, combine, kNan, {9, 2})));
  }
  EXPECT_EQ(merged<double>(DType::Float64, 2, 7, {9, 2}), 9);
  EXPECT_EQ(merged<double>(DType::Float64, 3, 7, {9, 2}), 2);
}

TEST(Merge, IntegersWrapAndTruthsSaturate) {
  EXPECT_EQ(merged<std::int8_t>(DType::Int8, 1, 127, {1}), -128);
  EXPECT_EQ(merged<std::uint32_t>(DType::UInt32, 2, 1, {0x80000000}), 0x80000000);
  EXPECT_EQ(merged<std::uint8_t>(DType::Bool, 1, 1, {1, 0}), 1);
}

TEST(Merge, CoversLongStridedParts) {
  constexpr std::int64_t kCount = 100003;
  constexpr std::int64_t kStride = kCount + 5;
  const Guarded<std::int32_t> partials(2 * kStride + kCount);
  std::iota(partials.data(), partials.data() + 2 * kStride + kCount, 0);
  std::vector<std::int32_t> sums(kCount, 1);
  ow_merge(sums.data(), partials.data(), word(DType::Int32), 1, kCount, 3, kStride);
  for (std::int64_t i = 0; i < kCount; ++i) ASSERT_EQ(sums[i], 1 + 3 * i + 3 * kStride);
}

/// Many ties and special values in some rows, and long monotone runs in others.
Scalar random_key(std::mt19937_64& random, std::int64_t style, std::int64_t index) {
  static constexpr std::array kSpecial = {0.0,   -0.0,  kNan,  -kNan, kInf,
                                          -kInf, 1e-40, -1e-7, 1.0,   -1.0};
  const auto bits = static_cast<std::int64_t>(random());
  if (style == 0) return {bits % 3, kSpecial.at(random() % kSpecial.size())};
  if (style == 1) return {index, static_cast<double>(index)};
  return {bits, static_cast<double>(bits) * 1e-17};
}

std::vector<std::int64_t> stable_order(const char* keys, DType dtype, std::int64_t length,
                                       bool descending) {
  std::vector<std::int64_t> order(length);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::int64_t i, std::int64_t j) {
    const Scalar x = read_element(keys + (descending ? j : i) * bytes_of(dtype), dtype);
    const Scalar y = read_element(keys + (descending ? i : j) * bytes_of(dtype), dtype);
    if (!is_float(dtype)) return x.integer < y.integer;
    return x.real < y.real || (std::isnan(y.real) && !std::isnan(x.real));
  });
  return order;
}

TEST(Order, MatchesAStableSortForEveryDtype) {
  constexpr std::int64_t kRows = 3;
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 660; ++trial) {
    const auto dtype = static_cast<DType>(trial % 11);
    const auto length = static_cast<std::int64_t>(random() % (trial % 10 == 0  ? 9000
                                                              : trial % 3 == 0 ? 20
                                                                               : 400));
    const auto count =
        static_cast<std::int64_t>(random() % (random() % 2 == 0 ? length + 3 : length / 30 + 2));
    const bool descending = random() % 2 == 0;
    const Guarded<char> keys(kRows * length * bytes_of(dtype));
    for (std::int64_t i = 0; i < kRows * length; ++i) {
      write_element(keys.data() + i * bytes_of(dtype), dtype, random_key(random, i / length, i));
    }
    const Guarded<std::int64_t> positions(kRows * count);
    ASSERT_EQ(
        ow_order(positions.data(), keys.data(), word(dtype), kRows, length, count, descending),
        kSucceeded);
    for (std::int64_t row = 0; row < kRows; ++row) {
      auto expected =
          stable_order(keys.data() + row * length * bytes_of(dtype), dtype, length, descending);
      expected.resize(count);
      ASSERT_TRUE(std::equal(expected.begin(), expected.end(), positions.data() + row * count))
          << name_of(dtype) << ": " << count << " of " << length << ", row " << row;
    }
  }
}

TEST(Order, SelectsManyOfALongRowUnlessItIsStopped) {
  constexpr std::int64_t kLength = 2'400'000;
  constexpr std::int64_t kStep = 7;
  std::vector<std::int32_t> keys(kLength);
  for (std::int64_t rank = 0; rank < kLength; ++rank)
    keys[rank * kStep % kLength] = static_cast<std::int32_t>(rank);
  for (const std::int64_t count : {kLength / 32, kLength}) {
    std::vector<std::int64_t> positions(count, -1);
    const auto order = [&] {
      return ow_order(positions.data(), keys.data(), word(DType::Int32), 1, kLength, count, 0);
    };
    {
      const StopFlag stop = true;
      const Interruptible interruptible(stop);
      EXPECT_EQ(order(), kInterrupted);
      EXPECT_EQ(positions.front(), -1);
    }
    ASSERT_EQ(order(), kSucceeded);
    for (std::int64_t rank = 0; rank < count; ++rank)
      ASSERT_EQ(positions[rank], rank * kStep % kLength);
  }
}

}  // namespace
}  // namespace opwright::runtime
