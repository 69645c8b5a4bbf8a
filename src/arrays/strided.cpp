#include "arrays/strided.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <limits>
#include <utility>

#include "support/error.h"

namespace opwright {
namespace {

/// As in NumPy.
constexpr int kMostAxes = 64;

/// Whether every element's offset fits in 63 bits.
bool is_addressable(const Array& array) {
  std::int64_t reach = 0;
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    std::int64_t step = 0;
    if (array.strides[axis] == std::numeric_limits<std::int64_t>::min() ||
        __builtin_mul_overflow(std::abs(array.strides[axis]), array.shape[axis], &step) ||
        __builtin_add_overflow(reach, step, &reach)) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::vector<std::int64_t> shape_from(int rank, const std::int64_t* sizes, std::string_view name) {
  if (rank < 0 || rank > kMostAxes) {
    throw Error(ErrorKind::Value, fmt::format("`{}` has rank {}, and a rank must be from 0 to {}",
                                              name, rank, kMostAxes));
  }
  if (rank > 0 && sizes == nullptr) {
    throw Error(ErrorKind::Value, fmt::format("`{}` has rank {}, but no shape", name, rank));
  }
  return {sizes, sizes + rank};
}

Array strided_array(void* data, DType dtype, std::vector<std::int64_t> shape,
                    const std::int64_t* strides, std::string_view name) {
  const auto refuse = [&](std::string_view fault) {
    throw Error(ErrorKind::Value, fmt::format("`{}` {}", name, fault));
  };
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) {
    refuse("has a negative size: its shape is " + format_shape(shape));
  }
  const bool is_empty = dense_bytes(dtype, shape) == 0;
  if (data == nullptr && !is_empty) refuse("has no storage");
  Array array = dense_array({}, dtype, std::move(shape));
  array.data = data;
  if (strides == nullptr || is_empty) return array;
  bool overflows = false;
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    // An axis of size 1 may have any stride.
    if (array.shape[axis] == 1) continue;
    overflows |= __builtin_mul_overflow(strides[axis], bytes_of(dtype), &array.strides[axis]);
  }
  if (overflows || !is_addressable(array)) refuse("has strides that reach beyond any memory");
  return array;
}

std::vector<std::int64_t> element_strides(const Array& array) {
  std::vector<std::int64_t> strides = array.strides;
  for (std::int64_t& stride : strides) stride /= bytes_of(array.dtype);
  return strides;
}

}  // namespace opwright
