#pragma once

#include <map>

#include "ir/program.h"
#include "ir/traverse.h"

namespace opwright {

/// Rectangular loops that run through the same iterations as some ragged ones.
struct FlatLoops {
  Loops loops;
  /// The old variables, and each in terms of the new.
  Exprs old_variables;
  Exprs old_values;
  /// Each new variable in terms of the old.
  Exprs new_values;
};

/// Numbers the iterations of ragged loops, by a prefix sum of their lengths.
///
///     for b in range(B), i in range(starts[b], starts[b + 1])
///         ->   for p in range(total): b = row[p]; i = starts[b] + p - offset[b]
///
/// It appends those tables to the program, once for all the loops that have the same bounds.
class RaggedFlattening {
 public:
  explicit RaggedFlattening(Program& program) : program_(program) {}

  /// `loops` include all that their bounds use.
  FlatLoops operator()(const Loops& loops, const Span& span);

 private:
  struct Tables {
    Expr total;
    TensorId offsets;
    TensorId rows;
  };

  /// For `count` rows, of which `row_` has `length` iterations.
  const Tables& tables_for(const Expr& count, const Expr& length, const Span& span);

  Program& program_;
  Expr row_ = variable("row");
  std::map<Fingerprint, Tables> tables_;
};

}  // namespace opwright
