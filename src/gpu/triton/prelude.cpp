#include "gpu/triton/prelude.h"

#include <array>
#include <string_view>

namespace opwright::gpu {
namespace {

/// Each may call those after it.
constexpr auto kFunctions = std::to_array<std::string_view>({
    R"(def widen(n):
    return tl.full((), 0, tl.int64) + n
)",
    R"(def greater(a, b):
    return tl.where((a >= b) | (a != a), a, b)
)",
    R"(def lesser(a, b):
    return tl.where((a <= b) | (a != a), a, b)
)",
    R"(def sigmoid(x):
    e = libdevice.exp(tl.abs(x) * -1.0)
    return true_divide(tl.where(x < 0, e, 1.0), e + 1.0)
)",
    R"(def truncate(x):
    # It saturates, and a NaN gives 0.
    limit = tl.full((), 9223372036854775808.0, x.dtype)
    most = tl.full((), 9223372036854775807, tl.int64)
    exact = tl.where(tl.abs(x) < limit, x, 0.0).to(tl.int64)
    return tl.where(x >= limit, most, tl.where(x <= limit * -1.0, ~most, exact))
)",
    R"(def integer_modulo(a, b):
    return tl.where(b == 0, 0, a - integer_quotient(a, b) * b)
)",
    R"(def integer_quotient(a, b):
    safe = tl.where((b == 0) | (b == -1), 1, b)
    q = a // safe
    q -= ((q * safe != a) & ((a ^ b) < 0)).to(q.dtype)
    return tl.where(b == 0, 0, tl.where(b == -1, 0 - a, q))
)",
    R"(def floor_divide(a, positive):
    q = a // positive
    return q - (q * positive > a).to(q.dtype)
)",
    R"(def floor_modulo(a, positive):
    rest = a % positive
    return tl.where(rest < 0, rest + positive, rest)
)",
    R"(def integer_power(base, exponent):
    zero = (base ^ exponent) & 0
    result = tl.where(exponent < 0, zero, zero + 1)
    square = base + zero
    for bit in range(63):
        result = tl.where((exponent >> bit) & 1 != 0, result * square, result)
        square *= square
    return result
)",
    R"(def shift_left(a, count):
    return tl.where((count >= 0) & (count < 64), a << (count & 63), 0)
)",
    R"(def shift_right(a, count):
    return a >> tl.where((count >= 0) & (count < 64), count, 63)
)",
    R"(def real_modulo(a, b):
    rest = libdevice.fmod(a, b)
    moved = tl.where((rest < 0) != (b < 0), rest + b, rest)
    return tl.where(rest == 0, tl.abs(rest) * tl.where(b < 0, -1.0, 1.0), moved)
)",
    R"(def real_quotient(a, b):
    rest = libdevice.fmod(a, b)
    q = libdevice.nearbyint(true_divide(a - rest, b))
    q = tl.where((rest != 0) & ((rest < 0) != (b < 0)), q - 1.0, q)
    plain = true_divide(a, b)
    return tl.where(b == 0, plain, tl.where(q == 0, plain * 0.0, q))
)",
    R"(def true_divide(a, b):
    # On float32, Triton's own operator is approximate.
    if a.dtype == tl.float32:
        q = tl.div_rn(a, b)
    else:
        q = a / b
    return q
)",
});

}  // namespace

std::string prelude_for(const std::string& kernels) {
  constexpr std::size_t kName = std::string_view("def ").size();
  std::string functions;
  for (const std::string_view text : kFunctions) {
    const std::string_view call = text.substr(kName, text.find('(') + 1 - kName);
    if (kernels.find(call) != std::string::npos || functions.find(call) != std::string::npos)
      functions.append("\n\n@triton.jit\n").append(text);
  }
  const bool needs_library = (functions + kernels).find("libdevice.") != std::string::npos;
  return std::string("import triton\nimport triton.language as tl\n") +
         (needs_library ? "from triton.language.extra import libdevice\n" : "") + functions;
}

}  // namespace opwright::gpu
