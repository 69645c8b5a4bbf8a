#pragma once

#include "elaborate/evaluator.h"

namespace opwright::elaboration {

/// A hash of a function's name and code, in which each name from outside stands for its value. So
/// an op has the same one in its own text, in that of an op which calls it, and in the library,
/// however each of those imports or renames what it uses. It means nothing to another process.
Fingerprint identity_of(Evaluator& evaluator, const Function& function);

}  // namespace opwright::elaboration
