#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "analysis/polynomial.h"
#include "ir/program.h"

namespace opwright {

/// Inclusive bounds on an integer.
struct Range {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();
  /// Whether the outermost sums and products may overflow, so that algebra on them is unsound.
  bool may_wrap = false;
};

/// What is known about integers at some place in a program, and what follows from it. Every proof
/// is sound but incomplete: false means only that none was found.
class Facts {
 public:
  /// Knows that sizes are not negative, the program's assumptions, and the bounds of its steps.
  explicit Facts(const Program& program);

  /// The facts inside some loops.
  Facts within(const Loops& loops) const;
  void assume(const Expr& condition);

  /// In a program that `has_modest_arithmetic`, proofs take it that arithmetic on sizes and loop
  /// variables does not overflow. After this they do not: it is for the proofs that memory safety
  /// rests on.
  void distrust_arithmetic() { strict_ = true; }
  /// Whether the outermost sums and products of an expression may be taken not to overflow in some
  /// loops. It is asked where ranges leave that open, and replaces `has_modest_arithmetic`.
  using Trust = std::function<bool(const Expr&, const Loops&)>;
  void trust_arithmetic(Trust trust) { trust_ = std::move(trust); }

  bool proves(const Expr& condition) const;
  bool proves_equal(const Expr& a, const Expr& b) const;
  /// Of the polynomial's value in unbounded integers. The search gives up after `steps`.
  bool proves_nonnegative(const Polynomial& p, int steps = 60) const;
  Range range_of(const Expr& e) const;
  /// The polynomial of `e`; or `e` as an atom, if it may wrap.
  Polynomial exact_polynomial(const Expr& e) const;

  /// 1 if `e` never falls as `variable` rises, -1 if it never rises, and 0 if it is unaffected.
  std::optional<int> direction(const Expr& e, const Expr& variable) const;
  /// The greatest (`sign` 1) or least (-1) value of `e` over `loops`, if none of them is empty.
  std::optional<Expr> extreme(Expr e, const Loops& loops, int sign) const;

 private:
  class Proof;

  void assume_nonnegative(const Polynomial& p);
  Range derive_range(const Expr& e) const;
  bool is_counted(const Expr& e) const;
  bool is_trusted(const Expr& e, const Polynomial& p) const;

  const Program* program_;
  bool strict_;
  Trust trust_;
  Loops loops_;
  /// The variables of those whose bounds are counted.
  Exprs counters_;
  std::vector<Polynomial> nonnegative_;
  ExprSet true_conditions_;
  ExprMap<Range> given_ranges_;
  mutable ExprMap<Range> ranges_;
};

}  // namespace opwright
