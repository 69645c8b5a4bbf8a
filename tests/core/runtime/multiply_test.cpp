#include "runtime/multiply.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <random>

#include "guarded.h"
#include "runtime/abi.h"

namespace opwright::runtime {
namespace {

/// Lines of `length` elements, padded to 64 bytes with NaN if `padded`.
template <typename T>
struct Matrix {
  Matrix(std::int64_t rows, std::int64_t columns, bool transposed, bool padded = true)
      : pitch(pad(transposed ? rows : columns, padded)),
        row_stride(transposed ? 1 : pitch),
        column_stride(transposed ? pitch : 1),
        storage(pitch * (transposed ? columns : rows)) {
    std::fill_n(storage.data(), pitch * (transposed ? columns : rows), kNan);
  }

  static std::int64_t pad(std::int64_t length, bool padded) {
    const std::int64_t step = padded ? 64 / sizeof(T) : 1;
    return (length + step - 1) / step * step;
  }

  T& operator()(std::int64_t i, std::int64_t j) const {
    return storage[i * row_stride + j * column_stride];
  }

  static constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
  std::int64_t pitch, row_stride, column_stride;
  Guarded<T> storage;
};

struct Case {
  std::int64_t m, n, k;
  bool a_transposed, b_transposed, accumulate;
};

Case random_case(std::mt19937& random) {
  const auto below = [&](std::int64_t limit) -> std::int64_t { return random() % limit; };
  const bool is_flat = below(8) == 0;
  return {below(is_flat ? 5 : 70),
          below(is_flat ? 5000 : 150),
          below(8) == 0 ? below(600) : below(35),
          below(2) == 0,
          below(2) == 0,
          below(2) == 0};
}

template <typename T, typename Value>
void fill(const Matrix<T>& matrix, std::int64_t rows, std::int64_t columns, const Value& value) {
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < columns; ++j) matrix(i, j) = static_cast<T>(value(i, j));
  }
}

template <typename T>
void multiply(const MatrixKernels<T>& kernels, const Case& test, const Matrix<T>& a,
              const Matrix<T>& b, const Matrix<T>& c) {
  kernels.multiply({test.m, test.n, test.k, a.storage.data(), a.row_stride, a.column_stride,
                    b.storage.data(), b.row_stride, b.column_stride, c.storage.data(), c.row_stride,
                    test.accumulate});
}

/// Small integers, so that every order of summation is exact.
template <typename T>
void expect_exact_products(const MatrixKernels<T>& kernels) {
  std::mt19937 random(1);
  const auto small = [&](auto, auto) { return static_cast<int>(random() % 17) - 8; };
  for (int trial = 0; trial < 400; ++trial) {
    const Case test = random_case(random);
    const Matrix<T> a(test.m, test.k, test.a_transposed, false);
    const Matrix<T> b(test.k, test.n, test.b_transposed);
    const Matrix<T> c(test.m, test.n, false);
    fill(a, test.m, test.k, small);
    fill(b, test.k, test.n, small);
    if (test.accumulate) fill(c, test.m, test.n, [](auto i, auto j) { return i - j; });
    multiply(kernels, test, a, b, c);
    for (std::int64_t i = 0; i < test.m; ++i) {
      for (std::int64_t j = 0; j < test.n; ++j) {
        T expected = test.accumulate ? static_cast<T>(i - j) : 0;
        for (std::int64_t k = 0; k < test.k; ++k) expected += a(i, k) * b(k, j);
        ASSERT_EQ(c(i, j), expected) << "trial " << trial << " at " << i << ", " << j;
      }
    }
  }
}

template <typename T>
void expect_same_bits_everywhere(const MatrixKernels<T>& kernels) {
  constexpr std::int64_t kDepth = 300;
  std::mt19937 random(2);
  T first = 0;
  for (int trial = 0; trial < 40; ++trial) {
    Case test = random_case(random);
    test.k = kDepth;
    test.accumulate = false;
    const Matrix<T> a(test.m, kDepth, test.a_transposed, false);
    const Matrix<T> b(kDepth, test.n, test.b_transposed);
    const Matrix<T> c(test.m, test.n, false);
    fill(a, test.m, kDepth, [](auto, auto k) { return 1.0 / static_cast<double>(k + 3); });
    fill(b, kDepth, test.n, [](auto k, auto) { return 0.7 * static_cast<double>(k % 11 - 5); });
    multiply(kernels, test, a, b, c);
    for (std::int64_t i = 0; i < test.m * test.n; ++i) {
      if (first == 0) first = c(0, 0);
      ASSERT_EQ(c(i / test.n, i % test.n), first) << "trial " << trial;
    }
  }
}

template <typename T>
void expect_nans_found(const MatrixKernels<T>& kernels) {
  for (std::int64_t n = 0; n <= 33; ++n) {
    const Matrix<T> c(2, n, false);
    fill(c, 2, n, [](auto, auto) { return std::numeric_limits<T>::infinity(); });
    EXPECT_FALSE(kernels.any_nan(2, n, c.storage.data(), c.row_stride));
    for (std::int64_t j = 0; j < n; ++j) {
      c(j % 2, j) = Matrix<T>::kNan;
      EXPECT_TRUE(kernels.any_nan(2, n, c.storage.data(), c.row_stride));
      c(j % 2, j) = 0;
    }
  }
}

class Multiply : public testing::TestWithParam<VectorUnit> {
 protected:
  void SetUp() override {
    if (GetParam() > vector_unit()) GTEST_SKIP() << "this CPU lacks the unit";
  }
  static const UnitKernels& kernels() { return kernels_for(GetParam()); }
};

TEST_P(Multiply, MatchesThePlainLoopsInEveryOrientation) {
  expect_exact_products(kernels().float32);
  expect_exact_products(kernels().float64);
}

TEST_P(Multiply, BitsDoNotDependOnPlaceOrOrientation) {
  expect_same_bits_everywhere(kernels().float32);
  expect_same_bits_everywhere(kernels().float64);
}

TEST_P(Multiply, FindsNanButNotInPadding) {
  expect_nans_found(kernels().float32);
  expect_nans_found(kernels().float64);
}

INSTANTIATE_TEST_SUITE_P(Units, Multiply,
                         testing::Values(VectorUnit::Baseline, VectorUnit::Avx2,
                                         VectorUnit::Avx512));

TEST(MultiplyEntry, SumJoinsTheResultAtTheEnd) {
  const Matrix<float> a(1, 8, false);
  const Matrix<float> b(8, 1, false);
  const Matrix<float> c(1, 1, false);
  fill(a, 1, 8, [](auto, auto) { return 1; });
  fill(b, 8, 1, [](auto, auto) { return 1; });
  c(0, 0) = 0x1p24F;
  const auto dtype = static_cast<std::int64_t>(DType::Float32);
  ow_multiply(dtype, 1, 1, 8, &a(0, 0), 16, 1, &b(0, 0), 16, 1, &c(0, 0), 16, 1, nullptr);
  EXPECT_EQ(c(0, 0), 0x1p24F + 8);
  EXPECT_EQ(ow_any_nan(dtype, 1, 1, &c(0, 0), 16), 0);
  EXPECT_NE(ow_any_nan(dtype, 1, 2, &c(0, 0), 16), 0);
}

}  // namespace
}  // namespace opwright::runtime
