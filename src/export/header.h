#pragma once

#include <string>
#include <string_view>

#include "export/interface.h"

namespace opwright {

/// A header for C99 and C++. `about` may be any text: it stays within the opening comment.
std::string header_of(const Interface& interface, std::string_view about);

}  // namespace opwright
