#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gpu/plan/plan.h"
#include "gpu/schedule/schedule.h"

namespace opwright::gpu {

/// Plans the calls of one optimised program. It schedules for the sizes of a call, and keeps the
/// outcome for all sizes that would have got the same answers. Any thread may use it.
class Planner {
 public:
  Planner(Program program, const Settings& settings, FailureFlag flag)
      : program_(std::move(program)), settings_(settings), flag_(flag) {}

  /// `values` are those of the program's symbols, and then the sizes that earlier plans measured.
  /// Throws if a check on those alone fails.
  Plan plan(std::span<const Scalar> values) const;

 private:
  struct SizeClass;

  std::shared_ptr<const SizeClass> find(std::span<const Scalar> values) const;
  std::shared_ptr<const SizeClass> make(std::span<const Scalar> values) const;

  Program program_;
  Settings settings_;
  FailureFlag flag_;
  mutable std::vector<std::shared_ptr<const SizeClass>> classes_;
};

/// The error that a kernel of any plan of this process wrote to a record.
Error error_in(std::span<const std::int64_t> record);

}  // namespace opwright::gpu
