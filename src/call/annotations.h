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

/// What a parameter is declared to take: by its annotation, or without one by its default.
struct DeclaredTypes {
  bool has_bool = false;
  bool has_string = false;
};

DeclaredTypes declared_types_of(const Signature& signature, std::size_t parameter);

/// Throws if the value holds a string where bools are declared. Even "false" would count as true.
void refuse_string_for_bool(const Signature& signature, std::size_t parameter,
                            const Attribute& value);

}  // namespace opwright
