#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "call/operator.h"

namespace opwright::python {

namespace nb = nanobind;

/// Matches a Python call to an op's parameters, by Python's rules, and converts each argument.
Arguments bind(const Signature& signature, const nb::tuple& positional, const nb::dict& keywords);

/// The value that such a call gives each parameter, or a null handle where the default serves.
std::vector<nb::handle> match_parameters(const Signature& signature, const nb::tuple& positional,
                                         const nb::dict& keywords);

/// As the core's `kind_for`, for a tensor of any framework.
ParameterKind kind_for(ParameterKind declared, nb::handle value);
/// Converts one value to what `parameter` takes.
Argument to_argument(const Signature& signature, const Parameter& parameter, nb::handle value);

nb::object to_python(const Attribute& attribute);

}  // namespace opwright::python
