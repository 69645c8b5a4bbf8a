#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/program.h"

namespace opwright::elaboration {

/// An integer expression, multiplied out over its atoms: variables, loads, quotients and so on.
class Polynomial {
 public:
  Polynomial() = default;
  explicit Polynomial(const Expr& e);

  friend Polynomial operator+(Polynomial a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b);

  /// False once a coefficient has overflowed or the terms have grown too many. Nothing can be
  /// proved of it then.
  bool is_exact() const { return exact_; }
  bool is_zero() const { return exact_ && terms_.empty(); }
  std::optional<std::int64_t> as_constant() const;
  /// (c, r) such that this is `c * atom + r`, and `atom` is no factor in r.
  std::pair<Polynomial, Polynomial> split(const Expr& atom) const;

  struct Term {
    std::int64_t coefficient = 0;
    Exprs atoms;
  };
  const std::map<std::vector<Fingerprint>, Term>& terms() const { return terms_; }

 private:
  void add(Term term);

  std::map<std::vector<Fingerprint>, Term> terms_;
  bool exact_ = true;
};

/// Whether `p >= 0` surely holds in every iteration of `loops`, given that no fact is negative.
bool proves_non_negative(Polynomial p, const Loops& loops, const Exprs& facts);

/// Whether `conclusion` surely holds wherever `premise` does, by their `&`, `|` and `~` alone.
bool implies(const Expr& premise, const Expr& conclusion);

}  // namespace opwright::elaboration
