#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "support/array.h"

/// Arrays as C describes them: by pointers, with strides that count elements.
namespace opwright {

/// Throws unless `rank` and `sizes` can be those of an array. `name` is for errors.
std::vector<std::int64_t> shape_from(int rank, const std::int64_t* sizes, std::string_view name);

/// A view without an owner. Null `strides` mean row-major. Throws if no memory could hold it.
Array strided_array(void* data, DType dtype, std::vector<std::int64_t> shape,
                    const std::int64_t* strides, std::string_view name);

std::vector<std::int64_t> element_strides(const Array& array);

}  // namespace opwright
