#pragma once

#include "call/operator.h"
#include "hooks/hooks.h"

/// Ops in the two parts that they play in hooks: as a function, and as what is overridden.
namespace opwright {

/// `op` takes two tensors, and has a default for any other parameter.
MatmulReplacement multiply_by(const Operator& op);

/// The same for ops with one definition, whatever text they stand in. Throws for an adjoint.
Fingerprint identity_of(const Operator& op);

}  // namespace opwright
