#include "arrays/immutable.h"

#include <cstddef>
#include <cstring>
#include <utility>

#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace opwright {
namespace {

constexpr std::int64_t kBytesPerTask = std::int64_t{1} << 20;

/// The promise is the type of the owner's deleter, so it follows the array wherever that is copied.
struct Promise {
  std::shared_ptr<void> owner;

  void operator()(void* /*memory*/) { owner.reset(); }
};

}  // namespace

Array immutable(Array array) {
  void* memory = array.owner.get();
  array.owner = std::shared_ptr<void>(memory, Promise{std::move(array.owner)});
  return array;
}

bool is_immutable(const Array& array) {
  return std::get_deleter<Promise>(array.owner) != nullptr;
}

Array immutable_copy(const Array& array) {
  const std::int64_t bytes = stored_bytes(array);
  Array copy = array;
  copy.owner = runtime::allocate_shared(bytes);
  copy.data = copy.owner.get();
  runtime::parallel_ranges(bytes, kBytesPerTask, [&](std::int64_t begin, std::int64_t end) {
    std::memcpy(static_cast<std::byte*>(copy.data) + begin,
                static_cast<const std::byte*>(array.data) + begin, end - begin);
  });
  return immutable(std::move(copy));
}

std::int64_t stored_bytes(const Array& array) {
  std::int64_t bytes = bytes_of(array.dtype);
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    if (array.shape[axis] == 0 || array.strides[axis] != 0) bytes *= array.shape[axis];
  }
  return bytes;
}

}  // namespace opwright
