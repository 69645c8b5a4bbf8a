#if defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "runtime/multiply_kernels.h"

namespace opwright::runtime {
namespace {

struct Baseline {
  static constexpr int kBytes = 16;

#if defined(__aarch64__)
  static constexpr int kRegisters = 32;

  static float32x4_t multiply_add(float32x4_t a, float32x4_t b, float32x4_t c) {
    return vfmaq_f32(c, a, b);
  }
  static float64x2_t multiply_add(float64x2_t a, float64x2_t b, float64x2_t c) {
    return vfmaq_f64(c, a, b);
  }
#else
  static constexpr int kRegisters = 16;

  template <typename Vector>
  static Vector multiply_add(Vector a, Vector b, Vector c) {
    return a * b + c;
  }
#endif
};

}  // namespace

constinit const UnitKernels kBaselineKernels = kKernelsOf<Baseline>;

}  // namespace opwright::runtime
