#include "cpu/llvm/jit_imports.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "support/dtype.h"

namespace opwright {
namespace {

// Not every libgcc has the 16-bit conversions. A 16-bit float travels in the low bits of a float
// register, so these take and give one as the bits of a `float`.

template <DType kNarrow, typename Wide>
Wide widen(float carrier) {
  const auto bits = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(carrier));
  return static_cast<Wide>(read_element(&bits, kNarrow).real);
}

template <DType kNarrow, typename Wide>
float round_to(Wide value) {
  std::uint16_t bits = 0;
  write_element(&bits, kNarrow, {.real = value});
  return std::bit_cast<float>(std::uint32_t{bits});
}

/// `Signature` picks one of the overloads that <cmath> gives a name.
template <typename Signature>
runtime::Export named(std::string_view name, Signature* function) {
  return {name, reinterpret_cast<void*>(function)};
}

}  // namespace

#define UNARY(name) named<double(double)>(#name, ::name), named(#name "f", ::name##f)
#define BINARY(name) named<double(double, double)>(#name, ::name), named(#name "f", ::name##f)

std::vector<runtime::Export> kernel_imports() {
  std::vector<runtime::Export> imports = {
      UNARY(ceil),
      UNARY(floor),
      UNARY(nearbyint),
      UNARY(rint),
      UNARY(round),
      UNARY(roundeven),
      UNARY(trunc),
      UNARY(sqrt),
      UNARY(sin),
      UNARY(cos),
      BINARY(fmax),
      BINARY(fmin),
      BINARY(fmod),
      BINARY(pow),
      named<double(double, double, double)>("fma", ::fma),
      named("fmaf", ::fmaf),
      named("sincos", ::sincos),
      named("sincosf", ::sincosf),
      // LLVM rewrites powers of 2 and of 10 as these.
      UNARY(exp2),
      UNARY(exp10),
      named<double(double, int)>("ldexp", ::ldexp),
      named("ldexpf", ::ldexpf),
      named("memcpy", std::memcpy),
      named("memmove", std::memmove),
      named("memset", std::memset),
      named("__extendhfsf2", widen<DType::Float16, float>),
      named("__extendhfdf2", widen<DType::Float16, double>),
      named("__truncsfhf2", round_to<DType::Float16, float>),
      named("__truncdfhf2", round_to<DType::Float16, double>),
      named("__truncsfbf2", round_to<DType::BFloat16, float>),
      named("__truncdfbf2", round_to<DType::BFloat16, double>),
  };
  imports.insert(imports.end(), runtime::exports().begin(), runtime::exports().end());
  return imports;
}

#undef UNARY
#undef BINARY

}  // namespace opwright
