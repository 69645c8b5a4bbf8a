#pragma once

#include "elaborate/elaborate.h"
#include "elaborate/evaluator.h"

namespace opwright::elaboration {

/// A value that has to be fixed at compile time. Errors call it `what`.
Attribute attribute_from(Context& context, const Value& value, const std::string& what);

/// What the annotations and defaults of an op say.
Signature signature_of(Evaluator& evaluator, const Function& op);

/// The value that a parameter has in the op's text.
Value argument_of(Context& context, const Binding& binding);

/// Makes what an op returns the program's results. True if it is a tuple.
bool add_results(Context& context, const Value& returned);

}  // namespace opwright::elaboration
