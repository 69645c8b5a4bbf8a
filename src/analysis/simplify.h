#pragma once

#include "analysis/facts.h"

namespace opwright {

/// Simplifies expressions by what the facts prove. Integer arithmetic becomes canonical
/// polynomials, from which quotients and remainders shed what they can, and decided conditions
/// fold. Float arithmetic is never reordered.
class Simplifier {
 public:
  explicit Simplifier(Facts facts) : facts_(std::move(facts)) {}

  Expr operator()(const Expr& e);
  const Facts& facts() const { return facts_; }

 private:
  Expr integer(const Expr& e);
  Polynomial without_remainders(Polynomial sum) const;
  Expr in_lowest_terms(Op op, const Polynomial& dividend, const Polynomial::Term& divisor);
  Expr division(const Expr& e);
  Expr comparison(const Expr& e) const;
  Expr reduction(const Expr& e);

  Facts facts_;
  ExprMap<Expr> done_;
};

/// The terms of a Sum, Product, Max or Min of known extent, joined one by one.
Expr unrolled(const Expr& reduction, std::int64_t extent);

/// Also drops loops of one iteration, and updates that never happen.
Compute simplify(const Program& program, Compute stage);
Check simplify(const Program& program, Check check);
Program simplify(Program program);

}  // namespace opwright
