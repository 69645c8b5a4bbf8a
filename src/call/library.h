#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "call/operator.h"

/// The ops of `opwright.ops`, for callers that have no Python to import them.
namespace opwright {

/// In alphabetical order.
std::vector<std::string> library_names();

/// Each is made once, so all callers share its kernels. Throws a value error for an unknown name.
Operator library_operator(std::string_view name);

}  // namespace opwright
