#pragma once

#include <vector>

#include "gpu/schedule/recurrence.h"

namespace opwright::gpu {

struct LoweredScan {
  /// They give the carries that lie in memory their initial values, on the whole device.
  std::vector<Nest> starts;
  Recurrence recurrence;
  /// They round the sums that programs have made together.
  std::vector<Nest> ends;
};

/// Lowers one of the program's scans, all of whose tensors have sizes that the host knows.
///
/// Its stages become jobs (`step_jobs.h`), in their order. What cannot stay in registers
/// (`registers.h`) lies in memory and is updated in place, with barriers between the jobs.
LoweredScan lower_scan(Context& context, const Scan& scan);

}  // namespace opwright::gpu
