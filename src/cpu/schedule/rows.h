#pragma once

#include <map>
#include <set>
#include <vector>

#include "cpu/schedule/schedule.h"

/// When steps may be fused: along which axes they can all be cut.
namespace opwright {

/// What one step touches. Tensors are known by their homes.
struct StepFootprint {
  StepFootprint(const Program& program, const Storage& storage, const Step& whole);

  /// Whether the two must keep their order.
  bool conflicts(const StepFootprint& other) const;
  bool conflicts(const std::vector<const StepFootprint*>& others) const;
  /// Whether the loop is along an axis of all that the step writes.
  bool owns(const Expr& variable) const;

  const Step* step;
  std::set<TensorId> written;
  /// For each axis of each tensor, the loop that spans it and is its whole index in every access;
  /// or null.
  std::map<TensorId, Exprs> loops;
  /// Those of `written` that it only adds to.
  std::set<TensorId> added;
  /// The loops that it may run in several goes, each of which adds to the same elements.
  Exprs summed;
  /// The vector loop of a reduction, which a short chunk would starve. It may be null.
  Expr lanes;
};

using StepFootprints = std::vector<const StepFootprint*>;

/// An axis along which some steps can all be cut, so that none needs another's work on other rows.
struct Row {
  Expr extent;
  /// For each step, its loop along the axis.
  Exprs variables;
};

/// Steps that are being joined, in no order.
struct Group {
  StepFootprints members;
  std::vector<Row> rows;

  /// One step, with the axes of `tensor` that it can be cut along, in the order of `axes`.
  static Group of(const Program& program, const StepFootprint& step, TensorId tensor,
                  const std::vector<int>& axes);

  /// With one more member, and only the rows that suit it too.
  Group with(const StepFootprint& step) const;

  /// A member's loop along each row.
  Exprs variables_of(std::size_t member) const;
  /// The tensor's axis for each row, as in `Chunked::Produced`.
  std::vector<int> axes_of(std::size_t member, TensorId tensor) const;
  /// Whether each row is an axis of the tensor, so that no two chunks meet in it.
  bool cuts(std::size_t member, TensorId tensor) const {
    return !contains(axes_of(member, tensor), Chunked::kSummed);
  }
  /// Whether some member sums across the row.
  bool is_summed(const Row& row) const;
};

}  // namespace opwright
