#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "elaborate/signature.h"

namespace opwright {

/// One line of text that gives the attribute back exactly: `(None, True, 3, 0.5, "max", float32)`.
std::string format_literal(const Attribute& attribute);

/// Nothing, if the text is not one that `format_literal` could have given.
std::optional<Attribute> parse_literal(std::string_view text);

}  // namespace opwright
