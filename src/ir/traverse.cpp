#include "ir/traverse.h"

#include <algorithm>

namespace opwright {

Exprs nodes_of(std::span<const Expr> roots, const std::function<bool(const Expr&)>& enter) {
  Exprs nodes;
  ExprSet seen;
  const auto visit = [&](const auto& self, const Expr& e) -> void {
    if (!seen.insert(e).second || (enter && !enter(e))) return;
    for (const Expr& operand : e->args) self(self, operand);
    nodes.push_back(e);
  };
  for (const Expr& root : roots) visit(visit, root);
  return nodes;
}

Exprs nodes_of(const Expr& root, const std::function<bool(const Expr&)>& enter) {
  return nodes_of(std::span(&root, 1), enter);
}

Expr Rewriter::operator()(const Expr& e) {
  if (const auto found = done_.find(e); found != done_.end()) return found->second;
  return done_[e] = rule_(map_args(e, *this));
}

Substitution::Substitution(std::span<const Expr> from, std::span<const Expr> to) {
  for (std::size_t i = 0; i < from.size(); ++i) add(from[i], to[i]);
}

void Substitution::add(const Expr& from, const Expr& to) {
  if (from == to) return;
  pairs_.emplace_back(from, to);
  done_[from] = to;
}

bool Substitution::may_change(const Expr& e) const {
  return std::ranges::any_of(pairs_, [&](const auto& pair) {
    return std::ranges::includes(e->variables, pair.first->variables);
  });
}

Expr Substitution::under_binder(const Expr& reduction) {
  const Expr& bound = reduction[0];
  Substitution inner;
  bool captures = false;
  for (const auto& [from, to] : pairs_) {
    if (uses(from, bound)) continue;
    inner.add(from, to);
    captures |= uses(to, bound);
  }
  const Expr renamed = captures ? variable(bound->name) : bound;
  inner.add(bound, renamed);
  return with_args(reduction, {renamed, (*this)(reduction[1]), (*this)(reduction[2]),
                               inner(reduction[3]), inner(reduction[4])});
}

Expr Substitution::operator()(const Expr& e) {
  if (const auto found = done_.find(e); found != done_.end()) return found->second;
  if (e->args.empty() || !may_change(e)) return e;
  return done_[e] = e->op == Op::Reduce ? under_binder(e) : with_args(e, (*this)(e->args));
}

Exprs Substitution::operator()(const Exprs& list) {
  return mapped(list, *this);
}

Expr substitute(const Expr& e, const Expr& from, const Expr& to) {
  return Substitution(from, to)(e);
}

Exprs flatten(Op op, const Expr& e) {
  // A shared subtree counts each time it occurs, so repeated squaring needs a limit.
  constexpr std::size_t kMaxOperands = 64;
  Exprs operands;
  Exprs pending = {e};
  while (!pending.empty()) {
    const Expr next = pending.back();
    pending.pop_back();
    if (next->op == op && operands.size() + pending.size() < kMaxOperands) {
      pending.insert(pending.end(), next->args.rbegin(), next->args.rend());
    } else if (op != Op::And || !is_true(next)) {
      operands.push_back(next);
    }
  }
  return operands;
}

Expr conjunction(std::span<const Expr> terms) {
  Expr all = boolean(true);
  for (const Expr& term : terms) all = all & term;
  return all;
}

Expr picked(std::span<const Expr> items, const Expr& position, std::int64_t first) {
  if (items.size() == 1) return items.front();
  const std::int64_t half = std::ssize(items) / 2;
  return select(lt(position, first + half), picked(items.first(half), position, first),
                picked(items.subspan(half), position, first + half));
}

}  // namespace opwright
