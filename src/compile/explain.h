#pragma once

#include <span>
#include <string>

#include "ir/program.h"

namespace opwright {

/// How a prepared program would run on this processor, for a call with these `symbols`. The stages
/// of `written` that it ends without are reported as fused.
std::string explain_program(const Program& program, const Program& written,
                            std::span<const Scalar> symbols);

}  // namespace opwright
