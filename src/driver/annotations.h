#pragma once

#include <string>
#include <vector>

#include "elaborate/signature.h"

namespace opwright {

/// An op's type annotations as text, on one line, for documentation and for typed bindings. Aliases
/// that the module or the library defines are written out. What has no annotation is empty.
struct Annotations {
  std::vector<std::string> parameters;
  std::string result;
};

Annotations annotations_of(const Signature& signature);

}  // namespace opwright
