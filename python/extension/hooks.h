#pragma once

#include <nanobind/nanobind.h>

namespace opwright::python {

void define_hooks(nanobind::module_& module);

}  // namespace opwright::python
