#pragma once

#include <cstdint>
#include <string_view>

#include "support/array.h"

/// Arrays to and from DLPack's structures.
namespace opwright::dlpack {

struct Tensor {
  void* data;
  std::int32_t device_kind;
  std::int32_t device_index;
  std::int32_t rank;
  std::uint8_t type_code;
  std::uint8_t bits;
  std::uint16_t lanes;
  std::int64_t* sizes;
  /// In elements. Null means row-major.
  std::int64_t* strides;
  std::uint64_t byte_offset;
};

constexpr std::uint32_t kMajorVersion = 1;
constexpr std::uint64_t kReadOnly = 1;

}  // namespace opwright::dlpack

// These have DLPack's own names, so that `release` has the very type that C calls it by.

/// From before DLPack 1.0. Every PyTorch speaks it.
struct DLManagedTensor {
  opwright::dlpack::Tensor tensor;
  void* context;
  void (*release)(DLManagedTensor* self);
};

struct DLManagedTensorVersioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*release)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  opwright::dlpack::Tensor tensor;
};

namespace opwright::dlpack {

using ManagedTensor = DLManagedTensor;
using VersionedTensor = DLManagedTensorVersioned;

/// A view without an owner. `name` is for errors.
Array view_of(const Tensor& tensor, std::string_view name);

/// Keeps the array's owner until `release` is called, on any thread.
ManagedTensor* share(Array array);
VersionedTensor* share_versioned(Array array, std::uint64_t flags);

}  // namespace opwright::dlpack
