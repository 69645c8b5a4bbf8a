#pragma once

#include "ir/program.h"

/// In all of these, `scan` is one of the program's stages, or is about to replace one.
namespace opwright {

/// Whether `roots` load a tensor that the scan defines.
bool reads_within(const Scan& scan, const Exprs& roots);
/// Whether sizes are the same in each step of a scan.
bool is_invariant(const Scan& scan, const Exprs& sizes);

/// Adds a carry that keeps what a tensor of the body is in each step, and gives its result. The
/// first axis is the step, and `bounds` has the greatest size of each other one. Skipped steps
/// leave zeros.
TensorId add_history(Program& program, Scan& scan, TensorId tensor, const Exprs& bounds);

/// The greatest value that each of `sizes` takes in any step. It also gives an endless scan the
/// count of the steps that it takes. Where only running the scan can tell, it appends a copy that
/// does.
Exprs measure(Program& program, Scan& scan, const Exprs& sizes);

/// Likely counts of the elements that one step of a scan works on.
struct StepSizes {
  /// Of the carries that each step rewrites whole.
  double state = 0;
  /// Of what it reads or writes at a place that moves with the step.
  double streamed = 0;
};
StepSizes step_sizes(const Program& program, const Scan& scan);

}  // namespace opwright
