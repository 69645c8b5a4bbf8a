#pragma once

#include <optional>
#include <vector>

#include "analysis/scan_rows.h"
#include "gpu/schedule/settings.h"

namespace opwright::gpu {

/// A scan without the carries that it only adds to. The stages that did so are still in it, and are
/// aligned with the rows. They start from zero, and nothing reads them.
struct SharedSums {
  ScanRows rows;
  std::vector<Carry> sums;
  /// The result of each such stage, with the `last` of its sum.
  Redirects totals;
};

/// Lets programs add to a sum together, by atomics, where only such sums keep a large state from
/// falling into rows. So the gradient of a selective scan has a row for each `b` and `d`:
///
///     d_h[b, d, n] = ...;  d_B[b, step, n] += d_h[b, d, n] * x[b, step, d]
///
/// It gives nothing if equal bits are wanted.
std::optional<SharedSums> share_sums(const Context& context, const Scan& scan);

}  // namespace opwright::gpu
