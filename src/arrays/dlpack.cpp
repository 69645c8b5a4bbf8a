#include "arrays/dlpack.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "arrays/strided.h"
#include "support/error.h"

namespace opwright::dlpack {
namespace {

constexpr std::int32_t kCpu = 1;
constexpr std::int32_t kPinnedCpu = 3;

constexpr std::array<std::pair<DType, std::uint8_t>, 13> kTypeCodes{{
    {DType::Int8, 0},
    {DType::Int16, 0},
    {DType::Int32, 0},
    {DType::Int64, 0},
    {DType::UInt8, 1},
    {DType::UInt16, 1},
    {DType::UInt32, 1},
    {DType::UInt64, 1},
    {DType::Float16, 2},
    {DType::Float32, 2},
    {DType::Float64, 2},
    {DType::BFloat16, 4},
    {DType::Bool, 6},
}};

template <typename Managed>
Managed* share_as(Array array) {
  struct Shared {
    std::vector<std::int64_t> strides;
    Array array;
    Managed managed{};
  };
  auto* shared = new Shared{element_strides(array), std::move(array)};
  Array& kept = shared->array;
  const auto* type = std::ranges::find_if(
      kTypeCodes, [&](const auto& entry) { return entry.first == kept.dtype; });
  shared->managed.tensor = {.data = kept.data,
                            .device_kind = kCpu,
                            .rank = static_cast<std::int32_t>(kept.shape.size()),
                            .type_code = type->second,
                            .bits = static_cast<std::uint8_t>(8 * bytes_of(kept.dtype)),
                            .lanes = 1,
                            .sizes = kept.shape.data(),
                            .strides = shared->strides.data()};
  shared->managed.context = shared;
  shared->managed.release = [](Managed* self) { delete static_cast<Shared*>(self->context); };
  return &shared->managed;
}

}  // namespace

Array view_of(const Tensor& tensor, std::string_view name) {
  const auto* type = std::ranges::find_if(kTypeCodes, [&](const auto& entry) {
    return entry.second == tensor.type_code && 8 * bytes_of(entry.first) == tensor.bits;
  });
  if (type == kTypeCodes.end() || tensor.lanes != 1) {
    throw Error(ErrorKind::Type, fmt::format("`{}` has a dtype that is not supported", name));
  }
  if (tensor.device_kind != kCpu && tensor.device_kind != kPinnedCpu) {
    throw Error(ErrorKind::Type, fmt::format("`{}` is not in the CPU's memory", name));
  }
  void* data =
      tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  return strided_array(data, type->first, shape_from(tensor.rank, tensor.sizes, name),
                       tensor.strides, name);
}

ManagedTensor* share(Array array) {
  return share_as<ManagedTensor>(std::move(array));
}

VersionedTensor* share_versioned(Array array, std::uint64_t flags) {
  auto* managed = share_as<VersionedTensor>(std::move(array));
  managed->major = kMajorVersion;
  managed->flags = flags;
  return managed;
}

}  // namespace opwright::dlpack
