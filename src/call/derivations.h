#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "call/invocation.h"

namespace opwright {

/// What a call gives one parameter: a value that is fixed, one operand, or a list of operands.
struct Slot {
  enum class Kind : std::uint8_t { Fixed, Operand, List };

  std::string parameter;
  Kind kind = Kind::Operand;
  Attribute value;  ///< Fixed
  int length = 0;   ///< List
};

/// One step from a bound op to another. See the methods of `BoundOp`.
struct Derivation {
  enum class Kind : std::uint8_t { Adjoint, Tangent, Batch, Stash, Resume };

  Kind kind = Kind::Adjoint;
  std::vector<int> operands;
  std::vector<int> results;  ///< Adjoint
  std::vector<int> sparse;   ///< Adjoint
  std::vector<int> unread;   ///< Adjoint, Tangent
};

// Flat operators: each parameter is one operand of a `BoundOp`.

/// `op`, with some parameters fixed and its lists spread. Throws if the slots do not fit it.
Operator flatten(const Operator& op, const std::vector<Slot>& slots);

/// Throws if the step names what `flat` does not have.
Operator derive(const Operator& flat, const Derivation& step);

/// The input that a tensor operand is bound to.
TensorId input_of(const Header& header, int operand);

/// Takes the first axis from the inputs of `operands`, and gives its size. The header gains checks
/// that their sizes agree.
Expr take_batch_axis(Header& header, const std::vector<int>& operands, const Span& span);

}  // namespace opwright
