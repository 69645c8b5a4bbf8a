#pragma once

#include <cstdint>

#include "capi/handles.h"

namespace opwright::capi {

/// Throws for a number that is none of the header's constants.
DType dtype_from(std::int64_t dtype);
opwright_dtype dtype_to(DType dtype);

TensorObject tensor_object(Array array, bool is_placeholder = false);

/// Valid as long as `tensor`.
opwright_view view_of(const TensorObject& tensor);

}  // namespace opwright::capi
