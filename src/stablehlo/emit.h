#pragma once

#include <string>
#include <vector>

#include "ir/program.h"

namespace opwright::stablehlo {

/// An argument of the module's `main`.
struct Operand {
  DType dtype = DType::Float32;
  /// A size is a constant, or the symbol that stands for it.
  Exprs shape;
  /// What the operand is: one of the program's inputs, the value of a symbol, or neither.
  TensorId input = -1;
  Expr scalar;
};

/// The text of a StableHLO module whose `main` computes the results of the op `name`, at `span`.
///
/// `conditions` are what the program takes for granted of the symbols. Those on sizes are asserted
/// when the shapes are refined. XLA cannot raise, so any other that fails, and any failed check,
/// makes the float results NaN. Throws a compile error for what has no static shape.
std::string emit(Program program, std::string_view name, const Span& span,
                 const std::vector<Operand>& operands, const Exprs& conditions);

}  // namespace opwright::stablehlo
