#pragma once

#include <vector>

#include "cpu/loops/statement.h"
#include "export/coverage.h"
#include "export/interface.h"

namespace opwright {

/// What the core does before a call, as code: it makes the checks on sizes, and finds their
/// class.
///
/// The kernel takes the symbols alone. If it succeeds, it has reported the position of the class
/// among all those of the coverage, and then each size of each result.
struct Selector {
  loops::Kernel kernel;
  /// By the number that the kernel returns. Sizes that have no class are a compile error.
  std::vector<Check> failures;
};

Selector selector_of(const Coverage& coverage, const std::vector<Symbol>& symbols,
                     const Interface& interface);

}  // namespace opwright
