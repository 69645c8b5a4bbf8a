#pragma once

#include <nanobind/nanobind.h>

namespace opwright::python {

/// Plans of calls on a GPU, as tuples and lists.
void define_gpu(nanobind::module_& module);

}  // namespace opwright::python
