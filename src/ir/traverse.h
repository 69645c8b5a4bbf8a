#pragma once

#include <functional>
#include <span>

#include "ir/expr.h"

namespace opwright {

/// Each distinct node under `roots`, once, operands first. Nodes that `enter` rejects are left out,
/// with whatever only they reach.
Exprs nodes_of(std::span<const Expr> roots, const std::function<bool(const Expr&)>& enter = {});
Exprs nodes_of(const Expr& root, const std::function<bool(const Expr&)>& enter = {});

/// Rebuilds expressions from the leaves up, visiting each distinct node once over all calls.
class Rewriter {
 public:
  /// `rule` sees a node whose operands are rewritten already.
  explicit Rewriter(std::function<Expr(const Expr&)> rule) : rule_(std::move(rule)) {}
  Expr operator()(const Expr& e);

 private:
  std::function<Expr(const Expr&)> rule_;
  ExprMap<Expr> done_;
};

/// Replaces variables, or larger expressions, all at once and without capture.
class Substitution {
 public:
  Substitution() = default;
  Substitution(const Expr& from, const Expr& to) { add(from, to); }
  Substitution(std::span<const Expr> from, std::span<const Expr> to);

  /// All additions come before the first use.
  void add(const Expr& from, const Expr& to);
  Expr operator()(const Expr& e);
  Exprs operator()(const Exprs& list);

 private:
  bool may_change(const Expr& e) const;
  Expr under_binder(const Expr& reduction);

  std::vector<std::pair<Expr, Expr>> pairs_;
  ExprMap<Expr> done_;
};

Expr substitute(const Expr& e, const Expr& from, const Expr& to);

/// The operands of a tree of `op`: the factors of a product, or the terms of a conjunction.
Exprs flatten(Op op, const Expr& e);
Expr conjunction(std::span<const Expr> terms);
/// `items[position - first]`, as a balanced tree of selects.
Expr picked(std::span<const Expr> items, const Expr& position, std::int64_t first = 0);

}  // namespace opwright
