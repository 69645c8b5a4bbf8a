#pragma once

#include "support/array.h"

namespace opwright {

/// Uninitialised, row-major and owned.
Array new_array(DType dtype, std::vector<std::int64_t> shape);

/// Whether the array is dense, aligned, and in row-major order.
bool is_row_major(const Array& array);

/// The array itself if it is row-major, and else a copy that is.
Array row_major(const Array& array);

/// The array must be row-major.
void fill_with_zeros(const Array& array);

/// Copies between arrays of one shape. It converts if their dtypes differ and are both floats or
/// both not.
void copy_elements(const Array& from, const Array& to);

}  // namespace opwright
