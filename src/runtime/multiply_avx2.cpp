#if defined(__x86_64__)

#include <immintrin.h>

#include "runtime/multiply_kernels.h"

namespace opwright::runtime {
namespace {

struct Avx2 {
  static constexpr int kBytes = 32;
  static constexpr int kRegisters = 16;

  static __m256 multiply_add(__m256 a, __m256 b, __m256 c) { return _mm256_fmadd_ps(a, b, c); }
  static __m256d multiply_add(__m256d a, __m256d b, __m256d c) { return _mm256_fmadd_pd(a, b, c); }
};

}  // namespace

constinit const UnitKernels kAvx2Kernels = kKernelsOf<Avx2>;

}  // namespace opwright::runtime

#endif
