#pragma once

#include <ranges>

#include "support/array.h"

namespace opwright {

/// Uninitialised, row-major and owned.
Array new_array(DType dtype, std::vector<std::int64_t> shape);

/// Whether the array is aligned, and the axes of `layout`, outermost first, tile memory without
/// gaps.
bool is_dense(const Array& array, const auto& layout) {
  std::int64_t expected = bytes_of(array.dtype);
  if (reinterpret_cast<std::uintptr_t>(array.data) % expected != 0) return false;
  for (const auto axis : std::views::reverse(layout)) {
    if (array.shape[axis] > 1 && array.strides[axis] != expected) return false;
    expected *= array.shape[axis];
  }
  return true;
}

/// Whether the array is dense, aligned, and in row-major order.
bool is_row_major(const Array& array);

/// The array itself if it is row-major, and else a copy that is.
Array row_major(const Array& array);

/// The view at one position of the first `rank` axes, which counts in row-major order.
Array subarray(Array array, std::size_t rank, std::int64_t position);

/// The array must be row-major.
void fill_with_zeros(const Array& array);

/// Copies between arrays of one shape. It converts if their dtypes differ and are both floats or
/// both not.
void copy_elements(const Array& from, const Array& to);

}  // namespace opwright
