#pragma once

#include <functional>

#include "ir/program.h"

namespace opwright {

using ProgramPass = std::function<Program(Program)>;

/// Applies a pass to the bodies of scans, from the innermost out, and then to the program itself.
Program everywhere(Program program, const ProgramPass& pass);

/// The same, for a pass that may rewrite a stage at the cost of its whole result. It does not see
/// the stages on chains.
Program everywhere_but_on_chains(Program program, const ProgramPass& pass);

}  // namespace opwright
