#include "hooks/finite_range.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace opwright {
namespace {

/// Keeps a bound for each position in a line, as a loop that reduces floats is not vectorised.
template <typename T>
void widen_by(const Array& matrix, ValueRange& range) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  constexpr std::int64_t kWidth = 1024;
  const std::size_t along = matrix.strides[1] == sizeof(T) ? 1 : 0;
  const std::int64_t length = matrix.shape[along];
  std::vector<T> least(std::min(length, kWidth), kInfinity);
  std::vector<T> greatest(least.size(), -kInfinity);
  for (std::int64_t line = 0; line < matrix.shape[1 - along]; ++line) {
    const void* start = static_cast<std::byte*>(matrix.data) + (line * matrix.strides[1 - along]);
    for (std::int64_t first = 0; first < length; first += kWidth) {
      const T* values = static_cast<const T*>(start) + first;
      const std::int64_t count = std::min(kWidth, length - first);
      for (std::int64_t i = 0; i < count; ++i) {
        // An infinity becomes a NaN, which no comparison lets in.
        const T value = values[i] + (values[i] * 0);
        least[i] = value < least[i] ? value : least[i];
        greatest[i] = value > greatest[i] ? value : greatest[i];
      }
    }
  }
  range.least = std::min<double>(range.least, std::ranges::min(least));
  range.greatest = std::max<double>(range.greatest, std::ranges::max(greatest));
}

}  // namespace

void FiniteRange::add(const Array& matrix) {
  (matrix.dtype == DType::Float64 ? widen_by<double> : widen_by<float>)(matrix, range_);
}

}  // namespace opwright
