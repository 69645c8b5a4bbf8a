#pragma once

#include <nanobind/nanobind.h>

namespace opwright::python {

/// Adds `run_command`, which only raises in a build without OPWRIGHT_PYTHON_COMMAND.
void define_command(nanobind::module_& module);

}  // namespace opwright::python
