#include "support/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace opwright {

std::int64_t dense_bytes(DType dtype, std::span<const std::int64_t> shape) {
  std::int64_t bytes = bytes_of(dtype);
  for (const std::int64_t size : shape) {
    // Strides must fit even where the array is empty.
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      throw Error(ErrorKind::Memory,
                  fmt::format("an array of shape {} is too large", format_shape(shape)));
    }
  }
  return std::ranges::find(shape, 0) == shape.end() ? bytes : 0;
}

Array dense_array(std::shared_ptr<void> owner, DType dtype, std::vector<std::int64_t> shape) {
  std::vector<std::int64_t> strides(shape.size());
  std::int64_t stride = bytes_of(dtype);
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  void* data = owner.get();
  return {data, dtype, std::move(shape), std::move(strides), std::move(owner)};
}

std::string format_shape(std::span<const std::int64_t> shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

}  // namespace opwright
