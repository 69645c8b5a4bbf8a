#pragma once

#include <cstdint>
#include <optional>

#include "ir/program.h"

namespace opwright::elaboration {

/// When the arithmetic on an accumulator is that of a uint32.
enum class Wrapping : std::uint8_t {
  Always,
  /// Until a signed or a float term widens it, which happens in the first iteration.
  AtMostAtFirst,
  /// Where the text casts it, in any iteration.
  AsWritten,
};

/// What a scalar holds after `loop`, if it starts as `initial` and each iteration changes it from
/// the variable `carry` to `next`:
///
///     acc = 0.0
///     for j in range(n):                ->   sum(x[j] for j in range(n) if x[j] > 0)
///         if x[j] > 0: acc += x[j]
///
/// Gives nothing for a scan: where the change is not a sum, product, maximum, minimum, `or` or
/// `and` with terms that ignore `carry`, nor an overwriting by such a term. A sum or a
/// product that always wraps at 32 bits does so once, at the end.
std::optional<Expr> accumulated(const Expr& initial, const Expr& carry, const Expr& next,
                                const Loop& loop, Wrapping wrapping);

/// A search for the best of some values, which only looks like state:
///
///     if v > best: best, at = v, i   ->   w = argmax(v for i if v == v);  if v[w] > best: ...
struct Search {
  /// The one with the best value so far.
  Expr comparison;
  /// What else must hold for an iteration to take the lead.
  Expr guard;
  /// The iteration that does so last, and whether there is one.
  Expr winner;
  Expr is_found;
};

/// The search of which `carry` is the best value so far. `others` are the loop's other carries.
std::optional<Search> search_by(const Expr& initial, const Expr& carry, const Expr& next,
                                const Loop& loop, const Exprs& others);
/// As `accumulated`, for a scalar that changes just where an iteration takes the lead.
std::optional<Expr> found_by(const Search& search, const Expr& initial, const Expr& carry,
                             const Expr& next, const Loop& loop, const Exprs& others);

/// What an iteration adds to `carry`, if `next` is such a sum.
std::optional<Expr> term_added(const Expr& carry, const Expr& next);

/// A Sum, Product, Max or Min over `loop`.
Expr reduce_over(Reduction reduction, const Loop& loop, const Expr& guard, const Expr& body);

/// Joins two terms of a Sum, Product, Max or Min. A constant identity drops out.
Expr join_terms(Reduction reduction, const Expr& a, const Expr& b);

}  // namespace opwright::elaboration
