#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "gpu/schedule/schedule.h"

/// A scan as one launch. Each program takes a block of the independent rows through all the steps.
///
///     grid: b*d by 8
///       for n in one block of 16: h = 0                 (in registers)
///       sequential over t
///         for n in one block of 16: h = a * h + x       (in registers)
///         for n in one block of 16: y[b, t, d] = sum(h * c)
namespace opwright::gpu {

/// One nest, which each program runs for its own rows.
struct Job {
  /// Its root has the loops of the rows, unless all rows share the result. The grid blocks those.
  Group group;
  /// The loops of steps around it.
  int depth = 0;
  /// Whether it reads the memory that it writes. Several threads may load an element that one of
  /// them stores, so a barrier comes between.
  bool overwrites = false;
  /// Whether its writes may collide, so that a barrier follows each. The loops of `ordered` then
  /// run one iteration at a time.
  bool is_ordered = false;
  Exprs ordered;
  /// Whether no two steps of the loop around it write the same element.
  bool is_streamed = false;
  /// Whether it adds to a sum that other rows add to as well. See `shared_sums.h`.
  bool is_shared_sum = false;

  const Nest& nest() const { return group.nests[0]; }
};

/// The program's threads wait for each other, and then see each other's writes.
struct Barrier {};

struct StepLoop;
using Phase = std::variant<Job, Barrier, StepLoop>;

struct StepLoop {
  Loop loop;
  /// The loop's end; or zero, once a check has failed.
  Expr count;
  bool reversed = false;
  /// If set, registers that hold each row's limit: before the first step, and after each.
  TensorId limit = -1;
  TensorId next_limit = -1;
  /// Those that are in registers, with all four of their tensors. Jobs copy the others.
  std::vector<Carry> carries;
  std::vector<Phase> body;
  std::string reason;
  Span cause;
};

/// A tensor that never reaches memory. Its axes are the rows, and at most one along the lanes.
struct Register {
  bool has_rows = false;
  int lane_axis = -1;
  /// The block, which holds that whole axis.
  int lanes = 1;
};

using Registers = std::map<TensorId, Register>;

struct Recurrence {
  /// It has no nests.
  Group grid;
  /// The variable that numbers the programs.
  Expr program;
  std::vector<Phase> phases;
  Registers registers;
  /// Each other tensor of the scan, with the one whose memory it lies in. If that has one more
  /// axis, each program has a copy of its own.
  Redirects homes;
  /// The memory that the launch needs, and that it writes.
  std::vector<TensorId> reads;
  std::vector<TensorId> writes;

  TensorId home_of(TensorId tensor) const {
    const auto found = homes.find(tensor);
    return found == homes.end() ? tensor : found->second;
  }
};

/// Visits the jobs in order, those within loops too.
void for_each_job(auto& phases, const auto& visit) {
  for (auto& phase : phases) {
    if (auto* job = std::get_if<Job>(&phase)) visit(*job);
    if (auto* steps = std::get_if<StepLoop>(&phase)) for_each_job(steps->body, visit);
  }
}

}  // namespace opwright::gpu
