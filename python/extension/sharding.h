#pragma once

#include <nanobind/nanobind.h>

namespace opwright::python {

void define_sharding(nanobind::module_& module);

}  // namespace opwright::python
