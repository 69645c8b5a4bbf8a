#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/multiply.h"

namespace opwright::runtime {

/// Leaves out of a product the rows and the steps in which one operand is all zero, as masks and
/// missing neighbours leave them. It does so only if the other operand is finite, so no NaN is
/// lost. On dense operands it reads about one element of each line.
template <typename T>
class ZeroSkipping {
 public:
  ZeroSkipping(const MatrixKernels<T>& kernels, const Product<T>& product, T* spare)
      : kernels_(kernels), p_(product), spare_(spare) {}

  void run() {
    if (std::min({p_.m, p_.n, p_.k}) < kNarrowest || std::max(p_.m, p_.k) > kMostLines)
      return kernels_.multiply(p_);
    if (has_zero_lines(left(), right()))
      return p_.a_column_stride == 1 ? skip_rows() : skip_steps();
    if (p_.b_column_stride == 1 && has_zero_lines(right(), left())) return skip_steps();
    if (p_.a_column_stride == 1) {
      const std::int64_t used = kernels_.used_length(left());
      if (is_worth_skipping(used, p_.k) && kernels_.are_finite(right())) p_.k = used;
    }
    kernels_.multiply(p_);
  }

 private:
  static constexpr std::int64_t kNarrowest = 16;
  static constexpr std::int64_t kMostLines = 1024;
  static constexpr std::int64_t kLine = 64 / sizeof(T);

  static std::int64_t padded(std::int64_t length) { return (length + kLine - 1) / kLine * kLine; }
  static bool is_worth_skipping(std::int64_t used, std::int64_t all) { return 4 * used <= 3 * all; }

  Lines<T> left() const {
    return p_.a_column_stride == 1 ? Lines<T>{p_.a, p_.m, p_.k, p_.a_row_stride}
                                   : Lines<T>{p_.a, p_.k, p_.m, p_.a_column_stride};
  }
  Lines<T> right() const {
    return p_.b_column_stride == 1 ? Lines<T>{p_.b, p_.k, p_.n, p_.b_row_stride}
                                   : Lines<T>{p_.b, p_.n, p_.k, p_.b_column_stride};
  }

  bool has_zero_lines(const Lines<T>& lines, const Lines<T>& other) {
    count_ = kernels_.find_nonzero(lines, found_.data());
    return is_worth_skipping(count_, lines.count) && kernels_.are_finite(other);
  }

  /// Copies to `spare_` the lines that were found, or else those places of every line.
  [[gnu::noinline]] Lines<T> compacted(const Lines<T>& lines, bool takes_lines) {
    const std::int64_t length = takes_lines ? lines.length : count_;
    const Lines<T> copy{spare_, takes_lines ? count_ : lines.count, length, padded(length)};
    for (std::int64_t i = 0; i < copy.count; ++i, spare_ += copy.stride) {
      if (takes_lines) {
        std::memcpy(spare_, lines.data + found_[i] * lines.stride, length * sizeof(T));
      } else {
        for (std::int64_t j = 0; j < length; ++j)
          spare_[j] = lines.data[i * lines.stride + found_[j]];
      }
    }
    return copy;
  }

  void skip_rows() {
    for (std::int64_t i = 0; i < p_.m && !p_.accumulate; ++i)
      std::fill_n(p_.c + i * p_.c_row_stride, p_.n, T{0});
    if (count_ == 0) return;
    const Lines<T> rows = compacted(left(), true);
    Product<T> dense = p_;
    dense.m = count_;
    dense.a = rows.data;
    dense.a_row_stride = rows.stride;
    dense.c = spare_;
    dense.c_row_stride = padded(p_.n);
    dense.accumulate = false;
    kernels_.multiply(dense);
    for (std::int64_t i = 0; i < count_; ++i) {
      T* __restrict row = p_.c + found_[i] * p_.c_row_stride;
      const T* __restrict sums = dense.c + i * dense.c_row_stride;
      for (std::int64_t j = 0; j < p_.n; ++j) row[j] += sums[j];
    }
  }

  void skip_steps() {
    if (count_ == 0 && p_.accumulate) return;
    Product<T> dense = p_;
    dense.k = count_;
    const Lines<T> a = compacted(left(), p_.a_column_stride != 1);
    const Lines<T> b = compacted(right(), p_.b_column_stride == 1);
    dense.a = a.data;
    dense.b = b.data;
    (p_.a_column_stride == 1 ? dense.a_row_stride : dense.a_column_stride) = a.stride;
    (p_.b_column_stride == 1 ? dense.b_row_stride : dense.b_column_stride) = b.stride;
    kernels_.multiply(dense);
  }

  const MatrixKernels<T>& kernels_;
  Product<T> p_;
  T* spare_;
  std::array<std::int32_t, kMostLines> found_;
  std::int64_t count_ = 0;
};

template <typename T>
void multiply_skipping_zeros(const MatrixKernels<T>& kernels, const Product<T>& product, T* spare) {
  ZeroSkipping<T>(kernels, product, spare).run();
}

}  // namespace opwright::runtime
