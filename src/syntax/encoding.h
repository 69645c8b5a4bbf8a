#pragma once

#include <memory>

#include "support/source.h"

namespace opwright::syntax {

/// Throws unless the text is UTF-8, and of a size that the compiler takes.
void require_readable(const std::shared_ptr<const Source>& source);

}  // namespace opwright::syntax
