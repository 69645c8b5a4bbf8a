#pragma once

#include <map>
#include <optional>

#include "ir/program.h"
#include "portable/target.h"

namespace opwright::portable {

/// What to run in place of a stage's rectangular form, for data that this does not serve.
struct Detour {
  /// A bool that uses no variable.
  Expr is_taken;
  /// Its loops and updates are those of the source.
  Compute stage;
  /// None if it assigns.
  std::optional<Reduction> reduction;

  Exprs expressions() const;
};

/// A vector that gives each element of a flat loop the number of its range. A range is the last
/// that begins at or before the element, or else the first.
struct Segments {
  Loop ranges;
  /// In terms of the variable of `ranges`.
  Expr begin;
};

struct Rectangular {
  /// Whatever the detours read is among its results, after its own.
  Program program;
  std::map<TensorId, Detour> detours;
  /// Their stages search the ranges. A host with a cumulative sum can do without that.
  std::map<TensorId, Segments> segments;
};

/// Makes a program without checks one that whole-tensor ops can express. Every loop and reduction
/// runs from zero to a size, only a partial update assigns (`portable/in_place.h`), and no
/// reduction is an ArgMax or an ArgMin. It leaves the bodies of scans as they are.
///
/// A loop with other bounds runs over all that they could be, under a guard. Ranges that lie end to
/// end become one flat loop, which finds each iteration's range by a search:
///
///     for b: for j in range(s[b], s[b + 1])   ->   for j in range(len(ids)), with b = segment(j)
///
/// A range from data is taken to lie within an axis that its variable indexes, and adjoining ranges
/// not to run backwards; the stage has a detour for when that is not so. The loops of a fallback
/// are only a detour. So is a loop from data that has no such axis, but this throws for one if the
/// target is XLA or has no control flow. `sizes` are the symbols that may stand in a shape.
///
/// The iterations that are added are skipped by guards, so an empty range gives the identity and
/// no NaN or infinity in them is seen. Only the order of the terms changes.
Rectangular make_rectangular(Program program, const Exprs& sizes, const Target& target);

/// An ArgMax or an ArgMin, from two plain reductions.
Expr position_of_best(const Expr& e);

}  // namespace opwright::portable
