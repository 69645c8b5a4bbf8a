#pragma once

#include "cpu/loops/lower_chunks.h"

namespace opwright::loops {

/// A recurrence's own tensors are allocated once for each task, unless their sizes change from step
/// to step.
Block lower_recurrence(const Recurrence& recurrence, const Storage& storage, const Context& context,
                       LowerStep lower_step);

}  // namespace opwright::loops
