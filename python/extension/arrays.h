#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "support/array.h"

/// All that the extension knows of NumPy. Every function here needs the GIL.
namespace opwright::python {

namespace nb = nanobind;

void import_numpy();

/// A reference that any thread may copy and drop, without the GIL.
std::shared_ptr<PyObject> share(nb::object object);

bool is_ndarray(nb::handle value);

/// The name of the value's type, for errors.
std::string class_name_of(nb::handle value);

/// The dtype of a `numpy.bool_`, a `numpy.int64` or a `numpy.float64`.
std::optional<DType> python_like_scalar(nb::handle value);

/// Views an array without a copy. Anything else that NumPy takes for an array, and an array of
/// foreign byte order, is converted first. The view's owner may be dropped on any thread. `name`
/// is for errors. The view is immutable if the array is read-only, down to what owns its data.
Array view_of(nb::handle value, std::string_view name);

/// A writable array that shares the memory, and keeps its owner.
nb::object to_numpy(Array array);
/// The same for new memory, which the array then counts as owning.
nb::object result_to_numpy(Array array);
nb::object to_read_only_numpy(Array array);

/// The dtype that a `numpy.dtype`, a NumPy scalar type or one of the language's dtypes stands for.
std::optional<DType> as_dtype(nb::handle value);

/// The Python number that a NumPy scalar or 0-d array holds.
std::optional<nb::object> as_item(nb::handle value);

}  // namespace opwright::python
