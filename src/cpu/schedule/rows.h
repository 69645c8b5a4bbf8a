#pragma once

#include <map>
#include <set>
#include <span>

#include "cpu/schedule/schedule.h"

namespace opwright {

/// What one step touches. Tensors are known by their homes.
struct StepFootprint {
  StepFootprint(const Program& program, const Storage& storage, const Step& whole);

  /// Whether the two must keep their order.
  bool conflicts(const StepFootprint& other) const;

  const Step* step;
  std::set<TensorId> written;
  /// For each axis of each tensor, the loop that spans it and is its whole index in every access;
  /// or null.
  std::map<TensorId, Exprs> loops;
};

/// Axes along which some steps can all be cut, so that no step needs another's work on other rows.
struct Rows {
  Exprs extents;
  /// For each step, its loop along each of them.
  std::vector<Exprs> variables;
};

/// The axes that a step can be cut along by itself.
Rows rows_of(const Program& program, const StepFootprint& step);

/// Those of `rows`, which `members` have, that also suit `step`. It becomes the last member.
Rows narrow_rows(const Rows& rows, std::span<const StepFootprint* const> members,
                 const StepFootprint& step);

}  // namespace opwright
