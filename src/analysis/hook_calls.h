#pragma once

#include "ir/program.h"

/// A hook's function may be noisy, so a stage that calls it cannot be computed a second time.
namespace opwright {

/// Whether a stage is an `Extern` or a product that will become one, or has either within it.
bool calls_hooks(const Program& program, const Stage& stage);

/// For a backward pass that has to run a scan again. Throws if the scan calls hooks.
void require_repeatable(const Program& program, const Scan& scan);

}  // namespace opwright
