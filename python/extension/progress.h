#pragma once

#include <nanobind/nanobind.h>

namespace opwright::python {

void define_progress(nanobind::module_& module);

}  // namespace opwright::python
