#include "analysis/factors.h"

#include <algorithm>

namespace opwright {
namespace {

/// Factors may share their own factors, so a search of them all could be exponential.
constexpr int kDeepestFactor = 10;

}  // namespace

SharedFactors::SharedFactors(const Expr& term, std::function<bool(const Expr&)> is_shared)
    : is_shared_(std::move(is_shared)), rest_(peel(term, 0)) {}

Expr SharedFactors::peel(const Expr& e, int depth) {
  if (depth > kDeepestFactor) return e;
  if (e->op == Op::Neg) return take({Op::Mul, number(e->type, -1)}, e[0], depth);
  if (e->op == Op::Add && e[0] == e[1]) return take({Op::Mul, number(e->type, 2)}, e[0], depth);
  if (e->op != Op::Mul && e->op != Op::Scale && e->op != Op::Div) return e;
  if (is_shared_(e[1])) return take({e->op, e[1]}, e[0], depth);
  if (e->op == Op::Div) return e;
  if (is_shared_(e[0])) return take({e->op, e[0], true}, e[1], depth);
  if (e->op == Op::Scale || e[0] == e[1]) return e;
  const Expr left = peel(e[0], depth + 1);
  return left * peel(e[1], depth + 1);
}

Expr SharedFactors::take(Factor factor, const Expr& other, int depth) {
  Expr rest = peel(other, depth + 1);
  factors_.push_back(std::move(factor));
  return rest;
}

Expr SharedFactors::applied_to(Expr sum) const {
  for (const auto& [op, operand, is_first] : factors_)
    sum = is_first ? make(op, {operand, sum}) : make(op, {sum, operand});
  return sum;
}

bool SharedFactors::any() const {
  return std::ranges::any_of(factors_, [](const Factor& factor) {
    return factor.op == Op::Div || factor.operand->op != Op::Constant;
  });
}

}  // namespace opwright
