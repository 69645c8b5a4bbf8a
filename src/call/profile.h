#pragma once

#include <optional>
#include <vector>

#include "call/operator.h"
#include "cpu/schedule/work.h"

namespace opwright {

/// One run of a kernel that times its steps. It refers to the kernel.
struct TimedRun {
  const Program& program;
  const Schedule& schedule;
  std::vector<Scalar> symbols;
  /// For each of `timed_steps`, over all threads.
  std::vector<std::int64_t> nanoseconds;
};

struct StepProfile {
  StepWork work;
  /// Fused steps share the time of their group, by what the threads spent in each.
  double seconds = 0;
};

struct PassProfile {
  /// Of the whole call, measured around it.
  double seconds = 0;
  std::vector<StepProfile> steps;
};

/// Runs the op several times, and with a request its backward pass too, on cotangents of ones.
/// Gives the run of each pass whose time is the median.
std::vector<PassProfile> profile(const Operator& op, const Arguments& arguments,
                                 const std::optional<GradientRequest>& request);

/// What this machine can do on all of our threads.
struct MachineLimits {
  /// In float32.
  double operations_per_second = 0;
  double bytes_per_second = 0;
};

/// Takes about a tenth of a second.
MachineLimits measure_limits();

}  // namespace opwright
