#pragma once

#include <optional>
#include <vector>

#include "analysis/size_classes.h"
#include "call/variant.h"
#include "ir/specialised_program.h"

namespace opwright {

using SymbolValues = std::vector<Scalar>;

/// Which calls a class of sizes is there for, and so how much its speed is worth.
enum class Role : std::uint8_t { Example, General, EmptyOrEnormous };

/// A prepared program, for one class of sizes.
struct SizeClass {
  SpecialisedProgram prepared;
  Role role = Role::Example;
  /// What its schedule is chosen for. Only an example has any.
  SizeClasses typical;
};

/// One path through an op's text, which may branch on sizes, as broadcasting does.
struct Path {
  Exprs conditions;
  /// Those that need nothing but the symbols, in order.
  std::vector<Check> checks;
  /// Those of the results.
  Exprs sizes;
  /// The first whose conditions hold serves a call.
  std::vector<SizeClass> classes;
  /// What the op raises if it takes this path, for the sizes `witness`.
  std::optional<Error> error;
  SymbolValues witness;
};

struct Coverage {
  /// The first class of the first is that of the first example.
  std::vector<Path> paths;
  /// Whether some sizes that the op takes may have no class.
  bool has_gaps = false;
};

/// What a compiler that will never be asked again must make for `header`: the class that each
/// example would get, and then classes that are as general as can be, for all other sizes.
///
/// The general ones are found by taking each answer that the compiler was given about sizes, and
/// looking for sizes that give the other. So each is just what some real call would be compiled as.
/// It throws what an example raises.
Coverage cover_sizes(const Tracer& trace, const Header& header,
                     const std::vector<SymbolValues>& examples);

}  // namespace opwright
