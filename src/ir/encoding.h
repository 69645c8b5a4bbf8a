#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/specialised_program.h"

namespace opwright {

/// What bytes cannot hold, and so refer to by number.
struct Glossary {
  Exprs variables;
  std::vector<Span> spans;
  std::vector<std::shared_ptr<const Callee>> callees;
};

/// Bytes that are the same for programs that differ only in the ids of their variables, the
/// places of their spans, and their callees. The glossary gains those that it lacks.
///
/// The program must have no `sites`. This is no stored format: only the build that wrote the bytes
/// can read them.
std::string encode(SpecialisedProgram value, Glossary& glossary);

/// `glossary` stands for the one that `encode` was given. A variable that it lacks is made anew,
/// and a span that it lacks is nowhere. It must have every callee.
SpecialisedProgram decode(std::string_view bytes, Glossary glossary);

}  // namespace opwright
