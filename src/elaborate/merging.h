#pragma once

#include "elaborate/context.h"

namespace opwright::elaboration {

/// `a if condition else b`, for a condition that may be known only at run time. It is Unusable if
/// the two differ in more than their numbers.
Value merged(Context& context, const Expr& condition, const Value& a, const Value& b);
Variables merged(Context& context, const Expr& condition, Variables a, const Variables& b);

}  // namespace opwright::elaboration
