#pragma once

#include <span>
#include <vector>

#include "call/invocation.h"

/// A derivative needs the sizes of every operand, but the elements of only some. For the others a
/// host may pass *stand-ins*, and let the operands go: an empty tensor of shape `(0, *shape)` has
/// the dtype and the sizes, in a form that every framework can trace.
namespace opwright {

/// Turns the stand-ins of a call into the operands that they stand for, while an op is traced.
class StandIns {
 public:
  StandIns(Header& header, std::span<const int> operands, const Span& span);

  /// Makes a program that was traced from the header take the stand-ins again.
  Program restored(Program program) const;

 private:
  /// Of each stand-in: its position among the inputs, and its tensor.
  std::vector<std::pair<std::size_t, TensorId>> inputs_;
};

/// The row-major operand that `stand_in` stands for, with no data.
Array operand_behind(const Array& stand_in);

/// Puts `replacement` in the place of an input, which becomes zeros wherever it is still read.
void replace_input(Program& program, std::size_t position, TensorId replacement);

}  // namespace opwright
