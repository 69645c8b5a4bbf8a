#include "arrays/views.h"

#include <algorithm>
#include <cstring>

#include "runtime/memory.h"
#include "support/error.h"

namespace opwright {
namespace {

/// The side of the squares in which a matrix is copied, so that a transposed one stays in cache.
constexpr std::int64_t kSquare = 32;

/// The last two axes of an array.
struct Plane {
  std::byte* data;
  std::int64_t row_stride;
  std::int64_t column_stride;

  std::byte* at(std::int64_t row, std::int64_t column) const {
    return data + (row * row_stride) + (column * column_stride);
  }
};

template <std::size_t kBytes>
struct CopyBytes {
  void operator()(void* to, const void* from) const { std::memcpy(to, from, kBytes); }
};

template <typename Copy>
void copy_squares(const Plane& from, const Plane& to, std::int64_t rows, std::int64_t columns,
                  const Copy& copy) {
  for (std::int64_t top = 0; top < rows; top += kSquare) {
    for (std::int64_t left = 0; left < columns; left += kSquare) {
      for (std::int64_t i = top; i < std::min(top + kSquare, rows); ++i) {
        for (std::int64_t j = left; j < std::min(left + kSquare, columns); ++j)
          copy(to.at(i, j), from.at(i, j));
      }
    }
  }
}

void copy_matrix(const Array& from, std::byte* source, const Array& to, std::byte* target) {
  const auto last = [](const std::vector<std::int64_t>& list, std::size_t back) {
    return list.size() < back ? 1 : list[list.size() - back];
  };
  const Plane in{source, last(from.strides, 2), last(from.strides, 1)};
  const Plane out{target, last(to.strides, 2), last(to.strides, 1)};
  const std::int64_t rows = last(to.shape, 2);
  const std::int64_t columns = last(to.shape, 1);
  const std::int64_t bytes = bytes_of(to.dtype);
  const bool is_same = from.dtype == to.dtype;
  if (is_same && in.column_stride == bytes && out.column_stride == bytes) {
    for (std::int64_t i = 0; i < rows; ++i) std::memcpy(out.at(i, 0), in.at(i, 0), columns * bytes);
  } else if (is_same) {
    switch (bytes) {
      case 1: return copy_squares(in, out, rows, columns, CopyBytes<1>());
      case 2: return copy_squares(in, out, rows, columns, CopyBytes<2>());
      case 4: return copy_squares(in, out, rows, columns, CopyBytes<4>());
      default: return copy_squares(in, out, rows, columns, CopyBytes<8>());
    }
  } else {
    copy_squares(in, out, rows, columns, [&](void* a, const void* b) {
      write_element(a, to.dtype, read_element(b, from.dtype));
    });
  }
}

void copy_from(std::size_t axis, const Array& from, std::byte* source, const Array& to,
               std::byte* target) {
  if (axis + 2 >= to.shape.size()) return copy_matrix(from, source, to, target);
  for (std::int64_t i = 0; i < to.shape[axis]; ++i)
    copy_from(axis + 1, from, source + (i * from.strides[axis]), to,
              target + (i * to.strides[axis]));
}

}  // namespace

Array new_array(DType dtype, std::vector<std::int64_t> shape) {
  std::shared_ptr<void> memory = runtime::allocate_shared(dense_bytes(dtype, shape));
  return dense_array(std::move(memory), dtype, std::move(shape));
}

bool is_row_major(const Array& array) {
  return is_dense(array, std::views::iota(std::size_t{0}, array.shape.size()));
}

Array row_major(const Array& array) {
  if (is_row_major(array)) return array;
  Array copy = new_array(array.dtype, array.shape);
  copy_elements(array, copy);
  return copy;
}

Array subarray(Array array, std::size_t rank, std::int64_t position) {
  for (std::size_t axis = rank; axis-- > 0; position /= array.shape[axis]) {
    array.data =
        static_cast<std::byte*>(array.data) + (position % array.shape[axis] * array.strides[axis]);
  }
  for (auto* list : {&array.shape, &array.strides})
    list->erase(list->begin(), list->begin() + static_cast<std::ptrdiff_t>(rank));
  return array;
}

void fill_with_zeros(const Array& array) {
  std::fill_n(static_cast<std::byte*>(array.data), dense_bytes(array.dtype, array.shape),
              std::byte{});
}

void copy_elements(const Array& from, const Array& to) {
  expect(from.shape == to.shape && is_float(from.dtype) == is_float(to.dtype),
         "a copy's two sides do not match");
  const std::int64_t bytes = dense_bytes(to.dtype, to.shape);
  if (bytes == 0) return;
  if (from.dtype == to.dtype && is_row_major(from) && is_row_major(to)) {
    std::memcpy(to.data, from.data, bytes);
  } else {
    copy_from(0, from, static_cast<std::byte*>(from.data), to, static_cast<std::byte*>(to.data));
  }
}

}  // namespace opwright
