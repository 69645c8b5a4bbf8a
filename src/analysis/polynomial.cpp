#include "analysis/polynomial.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <tuple>

namespace opwright {
namespace {

constexpr std::size_t kMaxTerms = 96;
/// A sum of sizes, as in a concatenation, may be longer.
constexpr std::size_t kMaxLinearTerms = 4096;
constexpr std::size_t kMaxDegree = 12;

/// An order that is the same on every run, as an order by fingerprints is not.
bool precedes(const Expr& a, const Expr& b) {
  if (a == b) return false;
  const auto key = [](const Expr& e) {
    return std::tuple(e->op, e->type, e->id, e->tensor, e->value.integer, e->value.real,
                      e->reduction, e->storage, e->args.size());
  };
  if (key(a) != key(b)) return key(a) < key(b);
  const auto [left, right] = std::ranges::mismatch(a->args, b->args);
  return left != a->args.end() && precedes(*left, *right);
}

bool atoms_precede(const Exprs& a, const Exprs& b) {
  if (a.empty() || b.empty()) return b.empty() && !a.empty();
  return std::ranges::lexicographical_compare(a, b, precedes);
}

bool is_ring_operation(const Expr& e) {
  return e->op == Op::Add || e->op == Op::Sub || e->op == Op::Mul || e->op == Op::Neg;
}

bool is_sum(const Expr& e) {
  return e->op == Op::Add || e->op == Op::Sub;
}

Polynomial expand(const Expr& e, ExprMap<Polynomial>& done);

/// In place, as a copy of each partial sum would cost the square of a long one.
Polynomial expand_sum(const Expr& e, ExprMap<Polynomial>& done) {
  std::vector<const Expr*> spine = {&e};
  while (is_sum((*spine.back())[0]) && !done.contains((*spine.back())[0]))
    spine.push_back(&(*spine.back())[0]);
  Polynomial sum = expand((*spine.back())[0], done);
  for (const Expr* link : std::views::reverse(spine)) {
    const Polynomial term = expand((*link)[1], done);
    sum = std::move(sum) + ((*link)->op == Op::Add ? term : term * -1);
  }
  return sum;
}

Polynomial expand(const Expr& e, ExprMap<Polynomial>& done) {
  if (e->op == Op::Constant) return e->value.integer;
  if (!is_ring_operation(e)) return Polynomial::atom(e);
  if (const auto found = done.find(e); found != done.end()) return found->second;
  const Polynomial result =
      is_sum(e) ? expand_sum(e, done)
                : expand(e[0], done) * (e->op == Op::Neg ? Polynomial(-1) : expand(e[1], done));
  std::size_t degree = 0;
  for (const Polynomial::Term& term : result.terms()) degree = std::max(degree, term.atoms.size());
  const bool too_large =
      degree > kMaxDegree || result.terms().size() > (degree > 1 ? kMaxTerms : kMaxLinearTerms);
  return done[e] = too_large ? Polynomial::atom(e) : result;
}

}  // namespace

Expr Polynomial::Term::to_expr() const {
  Expr product = coefficient;
  for (const Expr& atom : atoms) product = product * atom;
  return product;
}

Polynomial::Polynomial(std::int64_t constant) {
  add({{}, constant});
}

Polynomial::Polynomial(Term term) {
  add(std::move(term));
}

Polynomial Polynomial::atom(const Expr& e) {
  return Polynomial(Term{{e}, 1});
}

Polynomial Polynomial::of(const Expr& e) {
  ExprMap<Polynomial> done;
  return expand(e, done);
}

void Polynomial::add(Term term) {
  if (term.coefficient == 0) return;
  const auto place = std::ranges::lower_bound(terms_, term.atoms, atoms_precede, &Term::atoms);
  if (place == terms_.end() || place->atoms != term.atoms) {
    terms_.insert(place, std::move(term));
    return;
  }
  wrapped_ |= __builtin_add_overflow(place->coefficient, term.coefficient, &place->coefficient);
  if (place->coefficient == 0) terms_.erase(place);
}

std::int64_t Polynomial::constant_term() const {
  return !terms_.empty() && terms_.back().atoms.empty() ? terms_.back().coefficient : 0;
}

std::optional<std::int64_t> Polynomial::as_constant() const {
  if (!terms_.empty() && !terms_.front().atoms.empty()) return std::nullopt;
  return constant_term();
}

Expr Polynomial::to_expr() const {
  Expr sum = 0;
  for (const Term& term : terms_) {
    if (term.coefficient > 0 && !term.atoms.empty()) sum = sum + term.to_expr();
  }
  for (const Term& term : terms_) {
    if (term.coefficient < 0) {
      sum = sum - (Polynomial(term) * -1).terms_.front().to_expr();
    } else if (term.atoms.empty()) {
      sum = sum + term.coefficient;
    }
  }
  return sum;
}

Polynomial::Division Polynomial::divide(const Term& divisor) const {
  Division division;
  division.quotient.wrapped_ = division.rest.wrapped_ = wrapped_;
  for (const Term& term : terms_) {
    if (divisor.coefficient > 0 && term.coefficient % divisor.coefficient == 0 &&
        std::ranges::includes(term.atoms, divisor.atoms, precedes)) {
      Term quotient{{}, term.coefficient / divisor.coefficient};
      std::ranges::set_difference(term.atoms, divisor.atoms, std::back_inserter(quotient.atoms),
                                  precedes);
      division.quotient.add(std::move(quotient));
    } else {
      division.rest.add(term);
    }
  }
  return division;
}

Polynomial operator+(Polynomial sum, const Polynomial& b) {
  sum.wrapped_ |= b.wrapped_;
  for (const Polynomial::Term& term : b.terms_) sum.add(term);
  return sum;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  product.wrapped_ = a.wrapped_ || b.wrapped_;
  for (const Polynomial::Term& left : a.terms_) {
    for (const Polynomial::Term& right : b.terms_) {
      Polynomial::Term term;
      std::ranges::merge(left.atoms, right.atoms, std::back_inserter(term.atoms), precedes);
      product.wrapped_ |=
          __builtin_mul_overflow(left.coefficient, right.coefficient, &term.coefficient);
      product.add(std::move(term));
    }
  }
  return product;
}

std::optional<Affine> as_affine(const Expr& e, const Expr& variable) {
  if (!uses(e, variable)) return Affine{0, e};
  const auto [quotient, rest] = Polynomial::of(e).divide({{variable}, 1});
  Affine affine{quotient.to_expr(), rest.to_expr()};
  if (uses(affine.slope, variable) || uses(affine.offset, variable)) return std::nullopt;
  return affine;
}

}  // namespace opwright
