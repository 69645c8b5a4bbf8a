#include "tensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/error.h"

namespace opwright::tensorflow {
namespace {

struct TypePair {
  DType dtype;
  TypeCode code;
};

constexpr auto kTypes = std::to_array<TypePair>({
    {DType::Float32, 1},
    {DType::Float64, 2},
    {DType::Int32, 3},
    {DType::UInt8, 4},
    {DType::Int16, 5},
    {DType::Int8, 6},
    {DType::Int64, 9},
    {DType::Bool, 10},
    {DType::BFloat16, 14},
    {DType::Float16, 19},
    {DType::UInt16, 17},
    {DType::UInt32, 22},
    {DType::UInt64, 23},
});

using Owner = std::shared_ptr<void>;

void release(void* /*data*/, std::size_t /*bytes*/, void* owner) {
  delete static_cast<Owner*>(owner);
}

}  // namespace

TypeCode type_code_of(DType dtype) {
  const auto found = std::ranges::find(kTypes, dtype, &TypePair::dtype);
  expect(found != kTypes.end(), "a dtype has no TensorFlow counterpart");
  return found->code;
}

Array to_array(OwnedTensor tensor) {
  const TypeCode code = api().type_of(tensor.get());
  const auto found = std::ranges::find(kTypes, code, &TypePair::code);
  if (found == kTypes.end()) {
    throw Error(ErrorKind::Type, fmt::format("ops do not take TensorFlow's dtype {}", code));
  }
  std::vector<std::int64_t> shape(api().rank_of(tensor.get()));
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    shape[axis] = api().size_of(tensor.get(), axis);
  }
  void* data = api().data_of(tensor.get());
  return dense_array(Owner(Owner(std::move(tensor)), data), found->dtype, std::move(shape));
}

OwnedTensor to_tensor(Array array) {
  // TensorFlow aborts on a shape that it cannot represent.
  constexpr std::size_t kMostAxes = 254;
  if (array.shape.size() > kMostAxes) {
    throw Error(ErrorKind::Value, fmt::format("TensorFlow allows at most {} axes", kMostAxes));
  }
  const std::int64_t bytes = dense_bytes(array.dtype, array.shape);
  const TypeCode code = type_code_of(array.dtype);
  Tensor* tensor = api().new_tensor(code, array.shape.data(), static_cast<int>(array.shape.size()),
                                    array.data, bytes, release, new Owner(std::move(array.owner)));
  expect(tensor != nullptr, "TensorFlow refused a result");
  return {tensor, api().delete_tensor};
}

}  // namespace opwright::tensorflow
