#pragma once

#include <span>
#include <vector>

#include "hosts/bound_op.h"
#include "ir/program.h"

namespace opwright {

/// The types of an op's results as formulas, for one path through its text.
struct Outline {
  struct Result {
    DType dtype = DType::Float32;
    /// A size is null if it depends on data, and may be negative where it stands for 0.
    Exprs shape;
  };

  /// The sizes of each tensor operand and the value of each scalar one, in order.
  std::vector<Symbol> symbols;
  /// On the symbols. The outline holds for every call that meets them.
  Exprs conditions;
  /// Those that need nothing but the symbols.
  std::vector<Check> checks;
  std::vector<Result> results;
  bool returns_tuple = true;
  /// As in `ResultTypes`.
  std::vector<int> row_sparse;
};

/// The outline that holds for these operands, whose sizes must all be known. An unknown scalar is
/// given an ordinary value. It raises the errors that the sizes cause, if `strict`.
Outline outline_of(const BoundOp& op, std::span<const TensorType> operands, bool strict);

}  // namespace opwright
