#pragma once

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Starts each task, and ends each iteration of a loop that may run long, with a Poll. The loops
/// that matter to speed get none: those of constant length, and innermost ones that walk through
/// memory, which are no longer than a tensor is.
Block insert_polls(Block block);

/// Whether the loop of a Reduce needs one. It is an expression, so the code generator adds it.
bool needs_poll(const Expr& reduction);

}  // namespace opwright::loops
