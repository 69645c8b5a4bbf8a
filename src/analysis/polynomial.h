#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/expr.h"

namespace opwright {

/// An integer expression as a sum of products of *atoms*: variables, loads, quotients and the like.
/// Equal polynomials give equal expressions. The arithmetic wraps, as Int64's does.
class Polynomial {
 public:
  struct Term {
    /// Sorted. Empty for the constant term.
    Exprs atoms;
    std::int64_t coefficient = 0;

    Expr to_expr() const;
  };

  Polynomial() = default;
  Polynomial(std::int64_t constant);  // NOLINT(google-explicit-constructor)
  explicit Polynomial(Term term);
  static Polynomial atom(const Expr& e);
  /// Expands sums and products. One that would grow too large stays an atom.
  static Polynomial of(const Expr& e);

  /// In a fixed order, with the constant last.
  const std::vector<Term>& terms() const { return terms_; }
  std::optional<std::int64_t> as_constant() const;
  std::int64_t constant_term() const;
  Expr to_expr() const;
  /// Whether a coefficient overflowed on the way here. The polynomial is then right only modulo
  /// 2^64, and says nothing about order.
  bool has_wrapped() const { return wrapped_; }

  /// The `quotient` and `rest` with `*this == quotient * divisor + rest`, where `rest` has the
  /// terms that `divisor` does not divide.
  struct Division;
  Division divide(const Term& divisor) const;

  friend Polynomial operator+(Polynomial sum, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + (b * -1); }

 private:
  void add(Term term);

  std::vector<Term> terms_;
  bool wrapped_ = false;
};

struct Polynomial::Division {
  Polynomial quotient;
  Polynomial rest;
};

/// The expression of `e`'s polynomial.
inline Expr canonical(const Expr& e) {
  return Polynomial::of(e).to_expr();
}

/// `slope * variable + offset`, where neither part uses the variable.
struct Affine {
  Expr slope;
  Expr offset;
};

std::optional<Affine> as_affine(const Expr& e, const Expr& variable);

}  // namespace opwright
