#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "elaborate/signature.h"

namespace opwright {

/// What a call gives one parameter: a value that is fixed, one operand, or a list of operands.
struct Slot {
  enum class Kind : std::uint8_t { Fixed, Operand, List };

  std::string parameter;
  Kind kind = Kind::Operand;
  Attribute value;  ///< Fixed
  int length = 0;   ///< List
};

/// One step from a bound op to another. See the methods of `BoundOp`.
struct Derivation {
  enum class Kind : std::uint8_t { Adjoint, Tangent, Batch, Stash, Resume };

  Kind kind = Kind::Adjoint;
  std::vector<int> operands;
  std::vector<int> results;  ///< Adjoint
  std::vector<int> sparse;   ///< Adjoint
  std::vector<int> unread;   ///< Adjoint, Tangent
};

/// Where an `Operator` came from.
struct Lineage {
  /// The op's name in its source.
  std::string name;
  /// The argument of each `Operator::adjoint` since.
  std::vector<std::optional<std::vector<int>>> adjoints;
};

/// The `EDITION` of `ops/_edition.py`.
constexpr int kLibraryEdition = 2;

/// Names a `BoundOp` without any IR, so that a later release can read it.
struct Description {
  Source source;
  Lineage lineage;
  std::vector<Slot> slots;
  std::vector<Derivation> derivations;
  /// The token of the `Hooks` that it obeys. It alone means nothing to another process.
  std::string hooks;
  /// That of the library which the source imports. It decides the dtypes of some results, and a
  /// host's stored graph has fixed those.
  int library_edition = kLibraryEdition;
};

/// The source with each file's name alone. What is stored goes to other people, who are not to
/// learn the author's folders.
Source without_folders(Source source);

/// A line to each fact, of a keyword and a literal; the source comes last, as it is.
///
///     opwright 3
///     op "scale"
///     library 2
///     operand "x"
///     fixed ("factor", 2.0)
///     adjoint ((0), (0), ())
///     origin (1, 1, "model.py", 12, 0)
///     source
///     ...
///
/// The version is the earliest that has all the text's keywords.
std::string format_description(const Description& description);

/// The source as it is to be parsed: that of an earlier edition ends by naming it.
Source pinned_source(const Description& description);

/// Throws a value error for a text that is damaged, or of a later version.
Description parse_description(std::string_view text);

}  // namespace opwright
