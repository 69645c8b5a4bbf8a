#include "analysis/term.h"

#include <algorithm>
#include <iterator>

#include "ir/traverse.h"

namespace opwright {
namespace {

/// Factors may share their own factors, so to take them all apart could take exponential time.
constexpr std::size_t kMostFactors = 16;
constexpr int kDeepestFactor = 10;

/// Nothing, if it is no product.
Factors halves_of(const Factor& factor) {
  const bool is_zeroed = is_zeroed_scale(factor.value) && factor.value[2]->op == Op::Scale;
  const Expr& e = is_zeroed ? factor.value[2] : factor.value;
  const auto times = [&](const Expr& second, const Expr& divisor = {}) {
    return Factors{{e[0], factor.is_partial},
                   {second, factor.is_partial || e->op == Op::Scale, divisor}};
  };
  if (e->op == Op::Mul || e->op == Op::Scale) return times(e[1]);
  if (e->op == Op::Div && !is_constant(e[0], 1)) return times(number(e->type, 1) / e[1], e[1]);
  if (e->op == Op::Neg) return times(number(e->type, -1));
  if (e->op == Op::Add && e[0] == e[1]) return times(number(e->type, 2));
  return {};
}

Factors peel(const Factor& whole, const Term::Test& is_shared, const Term::Test& may_regroup,
             int depth) {
  const Expr& e = whole.value;
  Factors halves = halves_of(whole);
  if (halves.empty() || e->op == Op::Select || depth > kDeepestFactor) return {whole};
  if (e->op == Op::Mul && !is_shared(e[1]) && is_shared(e[0])) std::swap(halves[0], halves[1]);
  const bool has_shared_half =
      is_shared(halves[1].value) || (e->op == Op::Scale && is_shared(e[0]));
  // In a new grouping, the zero of a Scale must still come before all that it cancels.
  if (!has_shared_half && (e->op != Op::Mul || e[0] == e[1] || has_scale(e[1]))) return {whole};
  Factors factors;
  for (const Factor& half : halves) {
    append(factors,
           is_shared(half.value) ? Factors{half} : peel(half, is_shared, may_regroup, depth + 1));
  }
  const auto may_move = [&](const Factor& factor) {
    return !is_shared(factor.value) && may_regroup(factor.value);
  };
  const bool regroups = factors.size() > 2 && std::ranges::any_of(factors, may_move);
  return has_shared_half || regroups ? factors : Factors{whole};
}

template <typename T, typename Predicate>
std::vector<T> take_if(std::vector<T>& list, const Predicate& is_taken) {
  std::vector<T> taken;
  std::ranges::copy_if(list, std::back_inserter(taken), is_taken);
  std::erase_if(list, is_taken);
  return taken;
}

}  // namespace

Term Term::of(const Update& update, const Test& splits) {
  Factors factors = {{update.value}};
  for (auto next = factors.begin(); next != factors.end() && factors.size() < kMostFactors;) {
    const Factors halves = splits(next->value) ? halves_of(*next) : Factors();
    next = halves.empty() ? next + 1
                          : factors.insert(factors.erase(next), halves.begin(), halves.end());
  }
  return {update.value->type, factors, flatten(Op::And, update.guard)};
}

Term Term::of(const Update& update, const Exprs& variables) {
  return of(update, [&](const Expr& e) { return e->op != Op::Select && uses_any(e, variables); });
}

Term Term::around(const Update& update, const Test& is_shared, const Test& may_regroup) {
  return {update.value->type, peel({update.value}, is_shared, may_regroup, 0),
          flatten(Op::And, update.guard)};
}

Expr Term::product() const {
  Expr result;
  for (const Factor& factor : factors) {
    if (!result) {
      result = factor.value;
    } else if (factor.is_partial) {
      result = make(Op::Scale, {result, factor.value});
    } else {
      result = factor.divisor ? result / factor.divisor : result * factor.value;
    }
  }
  return result ? result : number(type, 1);
}

Expr Term::masked() const {
  return select(conjunction(conditions), product(), number(type, 0));
}

Exprs Term::parts() const {
  Exprs all = mapped(factors, &Factor::value);
  append(all, conditions);
  return all;
}

bool Term::uses(const Expr& variable) const {
  const auto has = [&](const Expr& part) { return opwright::uses(part, variable); };
  return std::ranges::any_of(factors, has, &Factor::value) || std::ranges::any_of(conditions, has);
}

Term Term::map(const ExprFunction& function) const {
  Term mapped = *this;
  for (Factor& factor : mapped.factors) {
    factor.value = function(factor.value);
    if (factor.divisor) factor.divisor = function(factor.divisor);
  }
  for (Expr& condition : mapped.conditions) condition = function(condition);
  return mapped;
}

Term Term::take(const Test& is_taken) {
  return {type, take_if(factors, [&](const Factor& factor) { return is_taken(factor.value); }),
          take_if(conditions, is_taken)};
}

Term Term::take(const Exprs& variables) {
  return take([&](const Expr& part) { return uses_any(part, variables); });
}

bool is_zeroed_scale(const Expr& e) {
  return e->op == Op::Select && is_constant(e[1], 0) && e[0]->op == Op::And &&
         e[0][1]->op == Op::Ne && e[0][1][0]->op == Op::Scale && e[0][1] == is_nan(e[0][1][0]);
}

bool has_scale(const Expr& e) {
  return std::ranges::any_of(nodes_of(e), [](const Expr& node) { return node->op == Op::Scale; });
}

}  // namespace opwright
