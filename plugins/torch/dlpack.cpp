#include "torch/dlpack.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "support/error.h"

namespace opwright::dlpack {
namespace {

constexpr std::int32_t kCpu = 1;
constexpr std::int32_t kPinnedCpu = 3;

constexpr std::array<std::pair<DType, std::uint8_t>, 11> kTypeCodes{{
    {DType::Int8, 0},
    {DType::Int16, 0},
    {DType::Int32, 0},
    {DType::Int64, 0},
    {DType::UInt8, 1},
    {DType::UInt32, 1},
    {DType::Float16, 2},
    {DType::Float32, 2},
    {DType::Float64, 2},
    {DType::BFloat16, 4},
    {DType::Bool, 6},
}};

struct Shared {
  Array array;
  ManagedTensor managed{};
};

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
  Array array = dense_array({}, type->first, {tensor.sizes, tensor.sizes + tensor.rank});
  if (tensor.data == nullptr && dense_bytes(array.dtype, array.shape) != 0) {
    throw Error(ErrorKind::Value, fmt::format("`{}` has no storage", name));
  }
  array.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  for (int axis = 0; axis < tensor.rank && tensor.strides != nullptr; ++axis) {
    array.strides[axis] = tensor.strides[axis] * bytes_of(array.dtype);
  }
  return array;
}

ManagedTensor* share(Array array) {
  auto* shared = new Shared{std::move(array)};
  Array& kept = shared->array;
  for (std::int64_t& stride : kept.strides) stride /= bytes_of(kept.dtype);
  shared->managed = {
      .tensor = {.data = kept.data,
                 .device_kind = kCpu,
                 .rank = static_cast<std::int32_t>(kept.shape.size()),
                 .type_code =
                     std::ranges::find_if(
                         kTypeCodes, [&](const auto& entry) { return entry.first == kept.dtype; })
                         ->second,
                 .bits = static_cast<std::uint8_t>(8 * bytes_of(kept.dtype)),
                 .lanes = 1,
                 .sizes = kept.shape.data(),
                 .strides = kept.strides.data()},
      .context = shared,
      .release = [](ManagedTensor* self) { delete static_cast<Shared*>(self->context); }};
  return &shared->managed;
}

}  // namespace opwright::dlpack
