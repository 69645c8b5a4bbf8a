#pragma once

#include <istream>
#include <string>
#include <string_view>

#include "support/array.h"

/// NumPy's file format.
namespace opwright::cli {

/// Takes versions 1 to 3, in either order of axes and of bytes. Throws a value error that starts
/// with `name` if the stream holds anything but one whole array of a dtype that ops take.
Array read_npy(std::istream& stream, std::string_view name);

/// What comes before the row-major elements. Throws for a dtype that the format lacks.
std::string npy_header(DType dtype, std::span<const std::int64_t> shape);

}  // namespace opwright::cli
