#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "runtime/abi.h"
#include "runtime/parallel.h"

namespace opwright::runtime {
namespace {

enum class Combine : std::uint8_t { Add = 1, Max = 2, Min = 3 };

/// The running values of a strip stay in the first-level cache while each part streams past.
constexpr std::int64_t kStrip = 1024;
constexpr std::int64_t kElementsPerTask = std::int64_t{64} << 10;

struct Merge {
  void* destination;
  const void* partials;
  std::int64_t count, parts, stride;
};

/// Combines elements of type `T` as values of type `Wide`.
template <typename T, typename Wide, typename Operation>
void merge_with(const Merge& merge, Operation operation) {
  const std::int64_t strips = std::max<std::int64_t>(kElementsPerTask / kStrip / merge.parts, 1);
  parallel_ranges(merge.count, strips * kStrip, [&](std::int64_t begin, std::int64_t end) {
    std::array<Wide, kStrip> values;
    for (; begin < end; begin += kStrip) {
      const std::int64_t length = std::min(kStrip, end - begin);
      T* destination = static_cast<T*>(merge.destination) + begin;
      std::copy_n(destination, length, values.begin());
      for (std::int64_t p = 0; p < merge.parts; ++p) {
        const T* part = static_cast<const T*>(merge.partials) + p * merge.stride + begin;
        for (std::int64_t i = 0; i < length; ++i) values[i] = operation(values[i], part[i]);
      }
      for (std::int64_t i = 0; i < length; ++i) destination[i] = static_cast<T>(values[i]);
    }
  });
}

template <typename T>
void merge_as(const Merge& merge, Combine combine) {
  // Integer sums wrap, which only unsigned arithmetic may do.
  using Sum = std::conditional_t<std::is_floating_point_v<T>, double, std::uint64_t>;
  switch (combine) {
    case Combine::Add:
      return merge_with<T, Sum>(merge, [](Sum x, T y) { return x + static_cast<Sum>(y); });
    // A tie keeps the earlier value, and so does a NaN in it.
    case Combine::Max:
      return merge_with<T, T>(merge, [](T x, T y) { return std::isnan(y) ? y : std::max(x, y); });
    case Combine::Min:
      return merge_with<T, T>(merge, [](T x, T y) { return std::isnan(y) ? y : std::min(x, y); });
  }
}

}  // namespace

void ow_merge(void* destination, const void* partials, std::int64_t dtype, std::int64_t combine,
              std::int64_t count, std::int64_t parts, std::int64_t stride) {
  if (parts <= 0) return;
  const Merge merge{destination, partials, count, parts, stride};
  const auto how = static_cast<Combine>(combine);
  switch (static_cast<DType>(dtype)) {
    // A sum of truths is their disjunction.
    case DType::Bool:
      return merge_as<std::uint8_t>(merge, how == Combine::Add ? Combine::Max : how);
    case DType::Int8: return merge_as<std::int8_t>(merge, how);
    case DType::Int16: return merge_as<std::int16_t>(merge, how);
    case DType::Int32: return merge_as<std::int32_t>(merge, how);
    case DType::UInt64:
    case DType::Int64: return merge_as<std::int64_t>(merge, how);
    case DType::UInt8: return merge_as<std::uint8_t>(merge, how);
    case DType::UInt16: return merge_as<std::uint16_t>(merge, how);
    case DType::UInt32: return merge_as<std::uint32_t>(merge, how);
    case DType::Float32: return merge_as<float>(merge, how);
    case DType::Float64: return merge_as<double>(merge, how);
    case DType::Float16:
    case DType::BFloat16: return;
  }
}

}  // namespace opwright::runtime
