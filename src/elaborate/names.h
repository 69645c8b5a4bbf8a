#pragma once

#include <set>
#include <string>

#include "syntax/tree.h"

namespace opwright::elaboration {

/// What running a statement may do to the variables of its frame.
struct Effects {
  /// By `=`, `for`, `def` or `import`.
  std::set<std::string> bound;
  /// By `+=` and its like, which change an array or a list in place.
  std::set<std::string> augmented;
  /// As in `name[i] = e`.
  std::set<std::string> indexed;
};

Effects effects_of(const syntax::Tree& statement);

/// The variable that an Alias of an import binds.
std::string name_bound_by(const syntax::Tree& alias);

}  // namespace opwright::elaboration
