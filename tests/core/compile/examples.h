#pragma once

#include <map>
#include <string>
#include <vector>

#include "sample.h"

namespace opwright {

/// Small ops, by name. Each gives some pass its work, and every pass is tried on all of them.
const std::map<std::string, Example>& examples();
std::vector<std::string> example_names();

}  // namespace opwright
