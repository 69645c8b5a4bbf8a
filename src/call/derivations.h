#pragma once

#include "call/variant.h"
#include "hosts/description.h"

namespace opwright {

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
