#include "hooks/skipped_terms.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "arrays/views.h"

namespace opwright {
namespace {

template <typename T>
T& at(const Array& matrix, std::int64_t row, std::int64_t column) {
  void* element = static_cast<std::byte*>(matrix.data) + (row * matrix.strides[0]) +
                  (column * matrix.strides[1]);
  return *static_cast<T*>(element);
}

Array transposed(Array matrix) {
  std::swap(matrix.shape[0], matrix.shape[1]);
  std::swap(matrix.strides[0], matrix.strides[1]);
  return matrix;
}

bool may_skip(const SkippingMatrix& matrix) {
  return matrix.skips_zeros || matrix.mask;
}

/// Walks in the order of memory, and without a branch, so that it is vectorised.
template <typename T>
bool is_finite(const Array& matrix) {
  const Array lines = matrix.strides[1] == sizeof(T) ? matrix : transposed(matrix);
  int all = 1;
  for (std::int64_t line = 0; line < lines.shape[0]; ++line) {
    const T* elements = &at<T>(lines, line, 0);
    for (std::int64_t i = 0; i < lines.shape[1]; ++i)
      all &= static_cast<int>(std::isfinite(elements[i]));
  }
  return all != 0;
}

/// An operand at one position of the inner axis.
template <typename T>
struct Column {
  Column(const SkippingMatrix& matrix, const std::optional<Array>& mask, std::int64_t k) {
    for (std::int64_t i = 0; i < matrix.values.shape[0]; ++i) {
      const T value = at<T>(matrix.values, i, k);
      if ((mask && !at<bool>(*mask, i, k)) || (matrix.skips_zeros && value == 0)) {
        skips = true;
      } else {
        (std::isfinite(value) ? finite : non_finite).emplace_back(i, value);
      }
    }
  }

  /// The positions and values of the elements that count.
  using Elements = std::vector<std::pair<std::int64_t, T>>;
  Elements finite;
  Elements non_finite;
  bool skips = false;
};

template <typename T>
class Withholding {
 public:
  explicit Withholding(const SkippingMatrix& matrix)
      : matrix_(matrix), given_(new_array(matrix.values.dtype, matrix.values.shape)) {
    copy_elements(matrix.values, given_);
    if (!matrix.mask) return;
    const Array& mask = mask_.emplace(matrix.mask());
    // A mask that fits both operands may have been applied to only one.
    for (std::int64_t i = 0; i < mask.shape[0]; ++i) {
      for (std::int64_t k = 0; k < mask.shape[1]; ++k) {
        if (!at<bool>(mask, i, k)) at<T>(given_, i, k) = 0;
      }
    }
  }

  /// What the function is to get.
  const Array& given() const { return given_; }
  Column<T> column(std::int64_t k) const { return {matrix_, mask_, k}; }

  void withhold(std::int64_t k) {
    for (const auto& [i, value] : column(k).non_finite) at<T>(given_, i, k) = 0;
  }

 private:
  const SkippingMatrix& matrix_;
  Array given_;
  std::optional<Array> mask_;
};

template <typename T>
void add_terms(const typename Column<T>::Elements& a, const typename Column<T>::Elements& b,
               const Array& c) {
  for (const auto& [i, left] : a) {
    for (const auto& [j, right] : b) at<T>(c, i, j) += left * right;
  }
}

template <typename T>
void multiply_as(const Multiply& multiply, const SkippingMatrix& a, const SkippingMatrix& b,
                 const Array& c) {
  if ((!may_skip(a) || is_finite<T>(b.values)) && (!may_skip(b) || is_finite<T>(a.values)))
    return multiply(a.values, transposed(b.values), c);
  Withholding<T> left(a);
  Withholding<T> right(b);
  std::vector<std::int64_t> withheld;
  for (std::int64_t k = 0; k < a.values.shape[1]; ++k) {
    const Column<T> x = left.column(k);
    const Column<T> y = right.column(k);
    if ((!x.skips || y.non_finite.empty()) && (!y.skips || x.non_finite.empty())) continue;
    left.withhold(k);
    right.withhold(k);
    withheld.push_back(k);
  }
  multiply(left.given(), transposed(right.given()), c);
  for (const std::int64_t k : withheld) {
    const Column<T> x = left.column(k);
    const Column<T> y = right.column(k);
    add_terms<T>(x.non_finite, y.finite, c);
    add_terms<T>(x.finite, y.non_finite, c);
    add_terms<T>(x.non_finite, y.non_finite, c);
  }
}

}  // namespace

void multiply_skipping(const Multiply& multiply, const SkippingMatrix& a, const SkippingMatrix& b,
                       const Array& c) {
  (c.dtype == DType::Float64 ? multiply_as<double> : multiply_as<float>)(multiply, a, b, c);
}

}  // namespace opwright
