#pragma once

#include "ir/program.h"

namespace opwright::stablehlo {

/// Computes now each small stage that reads tables and nothing of the call, and makes it a table.
/// XLA would take far longer to compile the code that unpacks a table than this takes to run it.
Program fold_tables(Program program);

}  // namespace opwright::stablehlo
