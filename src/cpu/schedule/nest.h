#pragma once

#include <vector>

#include "analysis/facts.h"

namespace opwright {

/// `if guard: tensor[index] (combine)= value`.
struct Write {
  TensorId tensor = -1;
  Exprs index;
  Expr value;
  Expr guard = boolean(true);
  Combine combine = Combine::Assign;
  /// If set, the element starts from this value rather than from memory, and is stored just once.
  /// The loops that `index` uses then reach each element once, and enclose all the others.
  Expr start;
  /// If set, another task has the element unless this holds. Then not even a sum of no terms may be
  /// added to it, which would undo that task's stores.
  Expr is_owned;

  bool is_indexed_by(const Expr& variable) const;
};

/// Loops around writes: the unit that is ordered, vectorised and threaded.
struct Nest {
  Loops loops;
  std::vector<Write> writes;
  Span span;

  /// Whether the index of some write uses `variable`.
  bool is_indexed_by(const Expr& variable) const;
  /// Whether some loop's variable is in no such index.
  bool has_reduction() const;
  /// Whether `index` is the variable of a loop from 0 to `size`, with bounds of symbols alone.
  bool spans(const Expr& index, const Expr& size) const;
  const Loop& loop_of(const Expr& variable) const;
  /// The tensors that it writes, each once.
  std::vector<TensorId> targets() const;
};

Exprs expressions_of(const Nest& nest);
Nest map_expressions(Nest nest, const ExprFunction& function);
/// Its loads, and then the element of each write, as a load.
Exprs accesses_of(const Program& program, const Nest& nest);
/// What one node costs without its operands, in additions.
double operation_cost(const Expr& e);

/// Whether the stage is a constant, which the runtime stores and which needs no nest.
inline bool is_fill(const Compute& stage) {
  return stage.is_pointwise() && stage.init->op == Op::Constant;
}
/// The nest that stores a stage's `init`.
Nest init_nest(const Program& program, const Compute& stage);
/// The nest of a stage's updates, which for a gather includes `init` as the write's `start`; or,
/// for a pointwise stage, that of its `init`.
Nest main_nest(const Program& program, const Compute& stage);

/// The nest with only the writes whose order matters.
Nest assignments_of(Nest nest);

/// The variables in which two iterations cannot differ and still write the same element.
Exprs parallel_variables(const Facts& outside, const Nest& nest);

/// Splits the loop of `variable` into runs over which its quotients are constant.
///
///     for c: x[c // D]   ->   for q: for c in range(q * D, (q + 1) * D): x[q]
Nest split_runs(const Facts& facts, Nest nest, const Expr& variable);

}  // namespace opwright
