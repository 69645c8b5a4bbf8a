#pragma once

#include <optional>
#include <span>
#include <vector>

#include "call/invocation.h"

/// Users name parameters, and a `Derivation` names operands. `Operator::vjp`, `jvp` and `adjoint`
/// only translate between the two.
namespace opwright {

/// The operands to differentiate by: those of `parameters`, which must be float tensors, or else
/// all that are.
std::vector<int> choose_operands(const Signature& signature, const Program& program,
                                 std::span<const CallOperand> operands,
                                 const std::optional<std::vector<int>>& parameters);

}  // namespace opwright
