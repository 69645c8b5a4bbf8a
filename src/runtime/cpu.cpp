#include "runtime/cpu.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace opwright::runtime {
namespace {

VectorUnit widest_present() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    return VectorUnit::Baseline;
  }
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return avx512 ? VectorUnit::Avx512 : VectorUnit::Avx2;
#else
  return VectorUnit::Baseline;
#endif
}

VectorUnit widest_allowed() {
  const char* setting = std::getenv("OPWRIGHT_CPU");
  const std::string_view name = setting == nullptr ? "" : setting;
  if (name == "baseline") return VectorUnit::Baseline;
  return name == "avx2" ? VectorUnit::Avx2 : VectorUnit::Avx512;
}

}  // namespace

VectorUnit vector_unit() {
  static const VectorUnit unit = std::min(widest_present(), widest_allowed());
  return unit;
}

}  // namespace opwright::runtime
