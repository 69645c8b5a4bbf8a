#pragma once

#include <string>

#include "ir/program.h"

namespace opwright {

/// Python-like text for people. Large shared expressions are named and shown once.
std::string to_string(const Program& program);
std::string to_string(const Program& program, const Stage& stage);
std::string to_string(const Program& program, const Expr& e);

}  // namespace opwright
