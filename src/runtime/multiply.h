#pragma once

#include <cstdint>

#include "runtime/cpu.h"

namespace opwright::runtime {

/// The arguments of `ow_multiply`, under its rules.
template <typename T>
struct Product {
  std::int64_t m, n, k;
  const T* a;
  std::int64_t a_row_stride, a_column_stride;
  const T* b;
  std::int64_t b_row_stride, b_column_stride;
  T* c;
  std::int64_t c_row_stride;
  bool accumulate;
};

/// A matrix as it lies in memory: `count` runs of `length` adjacent elements.
template <typename T>
struct Lines {
  const T* data;
  std::int64_t count, length, stride;
};

/// The matrix routines for one element type and one vector unit.
template <typename T>
struct MatrixKernels {
  void (*multiply)(const Product<T>& product);
  bool (*any_nan)(std::int64_t m, std::int64_t n, const T* c, std::int64_t row_stride);
  bool (*are_finite)(const Lines<T>& lines);
  /// Lists the lines that are not all zero, and counts them.
  std::int64_t (*find_nonzero)(const Lines<T>& lines, std::int32_t* found);
  /// A length after which all the lines are zero.
  std::int64_t (*used_length)(const Lines<T>& lines);
};

struct UnitKernels {
  MatrixKernels<float> float32;
  MatrixKernels<double> float64;
};

extern const UnitKernels kBaselineKernels;
extern const UnitKernels kAvx2Kernels;
extern const UnitKernels kAvx512Kernels;

/// `unit` must be no wider than `vector_unit()`.
const UnitKernels& kernels_for(VectorUnit unit);

}  // namespace opwright::runtime
