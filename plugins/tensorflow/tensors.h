#pragma once

#include <memory>

#include "c_api.h"
#include "support/array.h"

namespace opwright::tensorflow {

using OwnedTensor = std::unique_ptr<Tensor, void (*)(Tensor*)>;

TypeCode type_code_of(DType dtype);

/// Views a tensor's memory, and keeps it alive. Throws a type error for a dtype that we lack.
Array to_array(OwnedTensor tensor);

/// Hands a row-major array's memory to TensorFlow.
OwnedTensor to_tensor(Array array);

}  // namespace opwright::tensorflow
