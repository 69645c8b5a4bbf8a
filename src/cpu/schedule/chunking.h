#pragma once

#include <vector>

#include "cpu/schedule/rows.h"

namespace opwright {

/// A list of steps with their footprints, from which groups are made into `Chunked` steps.
class Chunking {
 public:
  /// It refers to `steps`.
  Chunking(const Program& program, const Storage& storage, const costs::Grains& grains,
           const std::vector<Step>& steps);

  /// In the order of the steps, which is also that of the addresses.
  StepFootprints all() const;

  /// Whether each chunk of what a member writes is one run of memory, or is all that exists of it.
  bool writes_runs(const Group& group, std::size_t member) const;
  /// Whether every member has what it needs of that.
  bool is_feasible(const Group& group) const;

  /// The group's step, after the fills that start the sums which run across chunks.
  std::vector<Step> steps_of(const Group& group) const;

 private:
  bool is_transient(const Group& group, std::size_t member, TensorId home) const;

  const Program& program_;
  const Storage& storage_;
  const costs::Grains& grains_;
  std::vector<StepFootprint> footprints_;
};

/// The nests in which a step writes its results.
std::vector<Nest*> writing_nests(Step& step);

}  // namespace opwright
