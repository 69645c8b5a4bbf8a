#pragma once

#include <cstdint>

namespace opwright::runtime {

/// Baseline is SSE2 or NEON. Avx2 comes with FMA, and Avx512 with its F, DQ, BW and VL parts.
enum class VectorUnit : std::uint8_t { Baseline, Avx2, Avx512 };

/// The widest that this CPU has. The environment variable OPWRIGHT_CPU (`avx512`, `avx2` or
/// `baseline`), read once, caps it.
VectorUnit vector_unit();

}  // namespace opwright::runtime
