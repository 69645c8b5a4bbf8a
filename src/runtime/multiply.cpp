#include "runtime/multiply.h"

#include "runtime/abi.h"
#include "runtime/multiply_sparse.h"

namespace opwright::runtime {
namespace {

/// Calls `use` with the kernels for `dtype`.
template <typename Use>
auto with_kernels(std::int64_t dtype, const Use& use) {
  const UnitKernels& kernels = kernels_for(vector_unit());
  if (static_cast<DType>(dtype) == DType::Float32) return use(kernels.float32);
  return use(kernels.float64);
}

}  // namespace

const UnitKernels& kernels_for([[maybe_unused]] VectorUnit unit) {
#if defined(__x86_64__)
  if (unit == VectorUnit::Avx512) return kAvx512Kernels;
  if (unit == VectorUnit::Avx2) return kAvx2Kernels;
#endif
  return kBaselineKernels;
}

void ow_multiply(std::int64_t dtype, std::int64_t m, std::int64_t n, std::int64_t k, const void* a,
                 std::int64_t a_row_stride, std::int64_t a_column_stride, void* b,
                 std::int64_t b_row_stride, std::int64_t b_column_stride, void* c,
                 std::int64_t c_row_stride, std::int64_t accumulate, void* spare) {
  with_kernels(dtype, [&]<typename T>(const MatrixKernels<T>& kernels) {
    const Product<T> product{m,
                             n,
                             k,
                             static_cast<const T*>(a),
                             a_row_stride,
                             a_column_stride,
                             static_cast<const T*>(b),
                             b_row_stride,
                             b_column_stride,
                             static_cast<T*>(c),
                             c_row_stride,
                             accumulate != 0};
    if (spare == nullptr) return kernels.multiply(product);
    multiply_skipping_zeros(kernels, product, static_cast<T*>(spare));
  });
}

std::int64_t ow_any_nan(std::int64_t dtype, std::int64_t m, std::int64_t n, const void* c,
                        std::int64_t c_row_stride) {
  return with_kernels(dtype, [&]<typename T>(const MatrixKernels<T>& kernels) {
    return kernels.any_nan(m, n, static_cast<const T*>(c), c_row_stride);
  });
}

}  // namespace opwright::runtime
