#include "analysis/factors.h"

#include <algorithm>

#include "ir/traverse.h"

namespace opwright {
namespace {

/// Factors may share their own factors, so a search of them all could be exponential.
constexpr int kDeepestFactor = 10;

}  // namespace

IsDerivative::IsDerivative(const Program& program) {
  for (const TensorId input : program.inputs) {
    if (program.tensors[input].is_derivative) tensors_.insert(input);
  }
  const auto is_derivative = [&](TensorId tensor) { return tensors_.contains(tensor); };
  for (const Stage& stage : program.stages) {
    if (std::ranges::any_of(expressions_of(stage), std::cref(*this)) ||
        std::ranges::any_of(whole_operands_of(stage), is_derivative)) {
      for (const TensorId result : results_of(stage)) tensors_.insert(result);
    }
  }
}

bool IsDerivative::operator()(const Expr& e) const {
  return !tensors_.empty() &&
         std::ranges::any_of(tensors_read({e}), [&](TensorId t) { return tensors_.contains(t); });
}

SharedFactors::SharedFactors(const Expr& term, Test is_shared, Test may_form)
    : is_shared_(std::move(is_shared)), may_form_(std::move(may_form)), rest_(peel(term, 0)) {}

Expr SharedFactors::peel(const Expr& e, int depth) {
  if (depth > kDeepestFactor) return e;
  if (e->op == Op::Neg) return take({Op::Mul, number(e->type, -1)}, e[0], depth);
  if (e->op == Op::Add && e[0] == e[1]) return take({Op::Mul, number(e->type, 2)}, e[0], depth);
  if (e->op != Op::Mul && e->op != Op::Scale && e->op != Op::Div) return e;
  if (is_shared_(e[1])) return take({e->op, e[1]}, e[0], depth);
  if (e->op == Op::Div) return e;
  if (is_shared_(e[0])) return take({e->op, e[0], true}, e[1], depth);
  if (e->op == Op::Scale || e[0] == e[1]) return e;
  const std::size_t taken = factors_.size();
  const Expr left = peel(e[0], depth + 1);
  Expr rest = left * peel(e[1], depth + 1);
  if (rest == e || may_form_(rest)) return rest;
  factors_.resize(taken);
  return e;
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
