#pragma once

#include <nanobind/nanobind.h>

#include "ir/program.h"

namespace opwright::python {

/// The steps that a prepared program would run in on this processor, as dicts of the fields of
/// `opwright._testing.Step`.
nanobind::list steps_of(const Program& prepared);

}  // namespace opwright::python
