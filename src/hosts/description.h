#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "call/derivations.h"

namespace opwright {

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

  /// Whether it names a row-sparse gradient.
  bool is_sparse() const { return !derivations.empty() && !derivations.back().sparse.empty(); }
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
