#pragma once

#include <functional>

#include "elaborate/elaborate.h"
#include "elaborate/evaluator.h"

namespace opwright {

/// The callee of a call that a hook may take over, with the op's own text as its fallback.
///
/// The operands are the tensors among the arguments, run-time scalars too, and last whether the
/// call is reached. Every tensor has a leading axis for each loop around the call, and the last no
/// other.
struct OverriddenOp : Callee {
  Fingerprint identity;
  Signature signature;
  /// A tensor is named by its position among the operands.
  std::vector<Binding> bindings;
};

namespace elaboration {

/// Whether a hook wants to take over calls of this function.
bool is_overridden(Evaluator& evaluator, const Function& function);

/// Gives the results of an `Extern` stage that falls back on what `body` does. `values` has one for
/// each parameter.
Value with_call_site(Evaluator& evaluator, const Function& op, const Values& values,
                     const std::function<Value()>& body);

}  // namespace elaboration
}  // namespace opwright
