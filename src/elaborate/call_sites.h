#pragma once

#include <functional>

#include "elaborate/elaborate.h"
#include "elaborate/evaluator.h"

namespace opwright {

/// How the tensors of a `CallSite` make up the op's arguments. A run-time scalar is a tensor too.
struct CallForm {
  Signature signature;
  /// A tensor is named by its position among the site's arguments.
  std::vector<Binding> bindings;
};

namespace elaboration {

/// Whether a hook wants to take over calls of this function.
bool is_overridden(Evaluator& evaluator, const Function& function);

/// Gives what `body` does, but read from tensors that a hook can compute in its place, and lists
/// the call among the program's sites. `values` has one for each parameter.
Value with_call_site(Evaluator& evaluator, const Function& op, const Values& values,
                     const std::function<Value()>& body);

}  // namespace elaboration
}  // namespace opwright
