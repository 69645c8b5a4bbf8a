#pragma once

#include <set>
#include <span>

#include "analysis/scan_rows.h"
#include "gpu/schedule/recurrence.h"

namespace opwright::gpu {

/// Chooses which of `candidates` stay in registers. `jobs` are all those of the scan's stages.
///
/// A block cannot be indexed. So besides its rows a tensor may have one short axis, which every job
/// must walk in full and along the lanes, by a loop of its own:
///
///     h[b, n] = a[n] * h[b, n] + x[b, t];  y[b, t] += h[b, n]      h is in registers
///     h[b, n] = h[b, n - 1] + x[b, t]                               h is in memory
///
/// A carry's `previous` needs its `next` there too, and its `last` needs both.
Registers choose_registers(const Context& context, const ScanRows& rows, std::span<Job* const> jobs,
                           const std::set<TensorId>& candidates);

/// The loops with which a job walks the lanes of registers, each with its block.
ExprMap<int> whole_loops_of(const Program& program, const Registers& registers, const Job& job);

}  // namespace opwright::gpu
