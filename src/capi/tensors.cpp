#include "capi/tensors.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <utility>

#include "arrays/dlpack.h"
#include "arrays/immutable.h"
#include "arrays/strided.h"
#include "arrays/views.h"
#include "capi/errors.h"
#include "hosts/typed_call.h"
#include "runtime/memory.h"
#include "support/error.h"

namespace opwright::capi {
namespace {

/// In the order of the header's constants, which start at 1. The core's own order is free to
/// change.
constexpr std::array kDTypes = {DType::Bool,     DType::Int8,    DType::Int16,   DType::Int32,
                                DType::Int64,    DType::UInt8,   DType::UInt32,  DType::Float16,
                                DType::BFloat16, DType::Float32, DType::Float64, DType::UInt16,
                                DType::UInt64};

bool is_dtype(std::int64_t dtype) {
  return dtype >= 1 && dtype <= std::ssize(kDTypes);
}

std::shared_ptr<const TensorObject> with_elements(const opwright_tensor* handle) {
  std::shared_ptr<const TensorObject> tensor = use(handle, "tensor");
  if (tensor->is_placeholder) {
    throw Error(ErrorKind::Value, "`tensor` is a placeholder, which has no elements");
  }
  return tensor;
}

void adopt(TensorObject object, opwright_deleter deleter, void* context, opwright_tensor** output) {
  const auto owner = std::make_shared<Adopted>();
  object.array.owner = owner;
  give(output, std::move(object));
  owner->arm(deleter, context);
}

template <typename Managed>
void adopt_dlpack(Managed* managed, bool is_read_only, opwright_tensor** output) {
  TensorObject object = tensor_object(dlpack::view_of(managed->tensor, "managed"));
  object.is_read_only = is_read_only;
  const auto release = [](void* context) {
    auto* self = static_cast<Managed*>(context);
    if (self->release != nullptr) self->release(self);
  };
  adopt(std::move(object), release, managed, output);
}

}  // namespace

DType dtype_from(std::int64_t dtype) {
  if (!is_dtype(dtype)) misuse(fmt::format("{} is not an opwright_dtype", dtype));
  return kDTypes[dtype - 1];
}

opwright_dtype dtype_to(DType dtype) {
  return static_cast<opwright_dtype>(index_of(kDTypes, dtype) + 1);
}

TensorObject tensor_object(Array array, bool is_placeholder) {
  std::vector<std::int64_t> strides = element_strides(array);
  return {
      .array = std::move(array), .is_placeholder = is_placeholder, .strides = std::move(strides)};
}

opwright_view view_of(const TensorObject& tensor) {
  const Array& array = tensor.array;
  return {array.data, dtype_to(array.dtype), static_cast<std::int32_t>(array.shape.size()),
          array.shape.data(), tensor.strides.data()};
}

}  // namespace opwright::capi

using namespace opwright;
using namespace opwright::capi;

const char* opwright_dtype_name(opwright_dtype dtype) {
  // The names are literals, so they end in a zero byte.
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
  return is_dtype(dtype) ? name_of(dtype_from(dtype)).data() : nullptr;
}

size_t opwright_dtype_size(opwright_dtype dtype) {
  return is_dtype(dtype) ? bytes_of(dtype_from(dtype)) : 0;
}

opwright_status opwright_tensor_new(opwright_dtype dtype, int32_t rank, const int64_t* shape,
                                    const void* elements, opwright_tensor** tensor) {
  return produce(tensor)([&] {
    std::vector<std::int64_t> sizes = shape_from(rank, shape, "tensor");
    const std::int64_t bytes = dense_bytes(dtype_from(dtype), sizes);
    const std::shared_ptr<void> memory = runtime::allocate_shared(bytes);
    Array array =
        strided_array(memory.get(), dtype_from(dtype), std::move(sizes), nullptr, "tensor");
    array.owner = memory;
    if (elements == nullptr) {
      std::memset(array.data, 0, bytes);
    } else {
      std::memcpy(array.data, elements, bytes);
    }
    give(tensor, tensor_object(std::move(array)));
  });
}

opwright_status opwright_tensor_wrap(const opwright_view* view, opwright_deleter deleter,
                                     void* context, opwright_tensor** tensor) {
  return produce(tensor)([&] {
    const auto& [data, dtype, rank, shape, strides] = *required(view, "view");
    Array array =
        strided_array(data, dtype_from(dtype), shape_from(rank, shape, "view"), strides, "view");
    adopt(tensor_object(std::move(array)), deleter, context, tensor);
  });
}

opwright_status opwright_tensor_placeholder(opwright_dtype dtype, int32_t rank,
                                            const int64_t* shape, opwright_tensor** tensor) {
  static_assert(OPWRIGHT_UNKNOWN_SIZE == kUnknownSize);
  return produce(tensor)([&] {
    give(tensor,
         tensor_object(placeholder(dtype_from(dtype), shape_from(rank, shape, "tensor")), true));
  });
}

opwright_status opwright_tensor_freeze(const opwright_tensor* tensor, opwright_tensor** frozen) {
  return produce(frozen)([&] {
    TensorObject object = *use(tensor, "tensor");
    object.array = immutable(std::move(object.array));
    object.is_read_only = true;
    give(frozen, std::move(object));
  });
}

opwright_status opwright_tensor_view(const opwright_tensor* tensor, opwright_view* view) {
  return guard([&] { *required(view, "view") = view_of(*use(tensor, "tensor")); });
}

opwright_status opwright_tensor_read(const opwright_tensor* tensor, void* elements, size_t bytes) {
  return guard([&] {
    const auto object = with_elements(tensor);
    const Array& array = object->array;
    const std::int64_t size = dense_bytes(array.dtype, array.shape);
    if (std::cmp_not_equal(size, bytes)) {
      throw Error(ErrorKind::Value,
                  fmt::format("a {} tensor of shape {} has {} bytes, not {}", name_of(array.dtype),
                              format_shape(array.shape), size, bytes));
    }
    if (size == 0) return;
    Array target = dense_array({}, array.dtype, array.shape);
    target.data = required(elements, "elements");
    copy_elements(array, target);
  });
}

opwright_status opwright_tensor_from_dlpack(DLManagedTensor* managed, opwright_tensor** tensor) {
  return produce(tensor)([&] { adopt_dlpack(required(managed, "managed"), false, tensor); });
}

opwright_status opwright_tensor_from_dlpack_versioned(DLManagedTensorVersioned* managed,
                                                      opwright_tensor** tensor) {
  return produce(tensor)([&] {
    if (required(managed, "managed")->major != dlpack::kMajorVersion) {
      const std::string cause =
          fmt::format("`managed` is of DLPack {}.{}, and only {}.x is supported", managed->major,
                      managed->minor, dlpack::kMajorVersion);
      // Every version keeps the deleter in this place, so that a consumer can do this much.
      if (managed->release != nullptr) managed->release(managed);
      throw Error(ErrorKind::Value, cause);
    }
    adopt_dlpack(managed, (managed->flags & dlpack::kReadOnly) != 0, tensor);
  });
}

opwright_status opwright_tensor_to_dlpack(const opwright_tensor* tensor,
                                          DLManagedTensor** managed) {
  return produce(managed)([&] {
    const auto object = with_elements(tensor);
    if (object->is_read_only) {
      throw Error(ErrorKind::Value,
                  "`tensor` is read-only, which only DLPack's versioned structure can say");
    }
    *managed = dlpack::share(object->array);
  });
}

opwright_status opwright_tensor_to_dlpack_versioned(const opwright_tensor* tensor,
                                                    DLManagedTensorVersioned** managed) {
  return produce(managed)([&] {
    const auto object = with_elements(tensor);
    *managed = dlpack::share_versioned(object->array, object->is_read_only ? dlpack::kReadOnly : 0);
  });
}
