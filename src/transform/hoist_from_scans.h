#pragma once

#include "ir/program.h"

namespace opwright {

/// Moves the stages that depend on no carry ahead of their scan. One that depends on the step goes
/// only if it is a reduction no larger than the state, which then gains an axis for the step:
///
///     scan: u[b, k] += x[b, step, c] * w[c, k]   ->   u[t, b, k] += x[b, t, c] * w[c, k];  scan:
///     ...
Program hoist_from_scans(Program program);

/// Moves the updates of a carry that nothing in its scan reads to after the scan, where they run
/// over all steps at once, from histories of their operands. So a recurrent weight's gradient is
/// one product:
///
///     scan: d_w[c, k] += h[b, c] * g[b, k]   ->   d_w[c, k] += hs[t, b, c] * gs[t, b, k]
///
/// Updates stay where each step has places of its own, or where the histories would be large.
Program sink_from_scans(Program program);

}  // namespace opwright
