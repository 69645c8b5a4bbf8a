#pragma once

#include "portable/rectangular.h"

namespace opwright::portable {

/// Computes now each small stage that reads tables and nothing of the call, and makes it a table.
/// XLA would take far longer to compile the code that unpacks a table than this takes to run it.
/// The interpreter does so, by the stage's plain meaning. A stage with a detour is left as it is.
void fold_tables(Rectangular& source);

}  // namespace opwright::portable
