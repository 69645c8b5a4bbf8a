#pragma once

#include <span>
#include <string>
#include <vector>

#include "cpu/schedule/schedule.h"

namespace opwright {

/// The least that a step must do in one call. What data decides counts as nothing.
struct StepWork {
  std::string title;
  Span span;
  double iterations = 0;
  /// Float operations. A multiply-add is two.
  double arithmetic = 0;
  /// Of the tensors that exist whole, each moved once.
  double bytes = 0;
};

/// The steps that are timed apart: those of the schedule, and after a `Chunked` those within it.
std::vector<const Step*> timed_steps(const Schedule& schedule);

/// For each of `timed_steps`. A `Chunked` has no work of its own.
std::vector<StepWork> work_of(const Program& program, const Schedule& schedule,
                              std::span<const Scalar> symbols);

/// A line for each thing that is likely to make this call slow or large.
std::string describe_warnings(const Program& program, const Schedule& schedule,
                              std::span<const Scalar> symbols);

}  // namespace opwright
