#pragma once

#include <string>

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Python-like text for people. `x[i if c]` reads at offset `i` from the address `x`, and gives
/// zero unless `c`. A long expression that a block uses more than once is named `%n` before its
/// first use.
std::string to_string(const Kernel& kernel);

}  // namespace opwright::loops
