#include "call/layout.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "arrays/views.h"

namespace opwright {

std::vector<int> stored_axes(const Array& array) {
  const bool is_empty = dense_bytes(array.dtype, array.shape) == 0;
  std::vector<int> axes;
  axes.reserve(array.shape.size());
  for (int axis = 0; axis < std::ssize(array.shape); ++axis) {
    if (is_empty || array.shape[axis] == 1 || array.strides[axis] != 0) axes.push_back(axis);
  }
  return axes;
}

std::optional<std::vector<int>> dense_layout(const Array& array) {
  std::vector<int> layout = stored_axes(array);
  if (is_dense(array, layout) || dense_bytes(array.dtype, array.shape) == 0) return layout;
  // An axis of size 1 may have any stride. It goes first, where a batch axis is.
  std::ranges::stable_sort(layout, std::greater(), [&](int axis) {
    return std::pair(array.shape[axis] == 1, array.shape[axis] == 1 ? 0 : array.strides[axis]);
  });
  if (is_dense(array, layout)) return layout;
  return std::nullopt;
}

}  // namespace opwright
