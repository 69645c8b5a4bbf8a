#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace opwright {

/// A view of a tensor in memory.
struct Array {
  void* data = nullptr;
  DType dtype = DType::Float32;
  std::vector<std::int64_t> shape;
  /// In bytes. Any values will do: negative, zero, or unaligned.
  std::vector<std::int64_t> strides;
  /// Keeps `data` alive. Empty if the caller does.
  std::shared_ptr<void> owner;
};

/// The bytes that a dense array takes. Throws a memory error if they overflow.
std::int64_t dense_bytes(DType dtype, std::span<const std::int64_t> shape);

/// Views `owner`'s memory in row-major order.
Array dense_array(std::shared_ptr<void> owner, DType dtype, std::vector<std::int64_t> shape);

/// A shape as Python prints it.
std::string format_shape(std::span<const std::int64_t> shape);

}  // namespace opwright
