#pragma once

#include <string_view>

#include "syntax/tree.h"

namespace opwright::elaboration {

/// The syntax of `opwright.ops` or of a module within it, parsed at its first use and kept for
/// good. Null if there is no such module.
const syntax::Tree* library_module(std::string_view dotted_name);

}  // namespace opwright::elaboration
