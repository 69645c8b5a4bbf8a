#pragma once

#include <vector>

#include "analysis/scan_rows.h"
#include "gpu/schedule/recurrence.h"

namespace opwright::gpu {

struct StageJobs {
  /// Their scopes are yet to be made.
  std::vector<Job> jobs;
  /// Whether one job stores each element, whatever the memory held before.
  bool is_whole = false;
};

/// Lowers a stage of `rows.aligned`. If it `is_in_place`, its memory holds its `init` already, and
/// the jobs cost only what its updates touch. `rows` gains the axes of any temporary.
///
/// | Updates | Way |
/// | --- | --- |
/// | That never collide | Stores; atomics for a sum; else a load and a store |
/// | That collide, on integers, or a float sum whose bits may vary | Atomics |
/// | Any others | One iteration after another, of the loops that the index does not tell apart |
///
/// A float32 sum of many colliding terms is made in float64, unless it is in place.
StageJobs jobs_of(Context& context, ScanRows& rows, const Compute& stage, bool is_in_place);
/// Adds a stage's updates to `total`, to which other programs add too. Nothing if it has none.
StageJobs jobs_adding_to(TensorId total, const Context& context, const ScanRows& rows,
                         const Compute& stage);
/// Refuses one whose rows are long.
StageJobs jobs_of(Context& context, ScanRows& rows, const Sort& sort);

/// Throws what has a host run the op in another way. It is no `Error`, as the op has no fault.
[[noreturn]] void refuse(const std::string& cause, const Span& span);

}  // namespace opwright::gpu
