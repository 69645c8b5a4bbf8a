#pragma once

#include <nanobind/nanobind.h>

namespace opwright::python {

/// Lets Python keep facts, such as that a self-test passed, in the kernel cache.
void define_cache(nanobind::module_& module);

}  // namespace opwright::python
