#pragma once

#include "syntax/tree.h"

namespace opwright::syntax {

/// Parses a module into a Block, or throws a compile error if it is not Python. Python that is not
/// in the language becomes an Unsupported node, so that it does no harm in code that no op reaches.
Tree parse_module(const std::shared_ptr<const Source>& source);

/// Parses a part of a text, such as an annotation in quotes.
Tree parse_expression(const Span& span);

}  // namespace opwright::syntax
