#if defined(__x86_64__)

#include <immintrin.h>

#include "runtime/multiply_kernels.h"

namespace opwright::runtime {
namespace {

struct Avx512 {
  static constexpr int kBytes = 64;
  static constexpr int kRegisters = 32;

  static __m512 multiply_add(__m512 a, __m512 b, __m512 c) { return _mm512_fmadd_ps(a, b, c); }
  static __m512d multiply_add(__m512d a, __m512d b, __m512d c) { return _mm512_fmadd_pd(a, b, c); }
};

}  // namespace

constinit const UnitKernels kAvx512Kernels = kKernelsOf<Avx512>;

}  // namespace opwright::runtime

#endif
