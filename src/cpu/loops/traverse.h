#pragma once

#include <algorithm>
#include <functional>

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Every expression and block of a statement. All walks over the loop IR go through this, so none
/// can miss a kind of statement or a field.
struct Parts {
  /// The variables and accumulators that it binds, for its blocks or for the statements after it.
  std::vector<Expr*> bound;
  std::vector<Expr*> operands;
  std::vector<Block*> blocks;
};

Parts parts_of(Statement& statement);

Exprs variables_bound_by(const Statement& statement);
Exprs operands_of(const Statement& statement);
/// The statements at any depth, each before those within it.
std::vector<const Statement*> statements_of(const Block& block);

/// The condition under which a statement updates memory or an accumulator; null for other kinds.
Expr* guard_of(Statement& statement);

/// Rebuilds a block from the inside out. `rule` sees a statement whose blocks are rebuilt already,
/// and appends what is to replace it to `out`.
Block mutate(Block block, const std::function<void(Statement statement, Block& out)>& rule);

/// Applies `function` to a statement's own operands, and not to those in its blocks.
Statement map_operands(Statement statement, const ExprFunction& function);

/// Replaces each loop that has a directive of this kind by `expansion(loop, directive)`. A loop
/// waits for a later pass while one within it has a directive, since expansions copy their bodies.
template <typename Kind, typename Expansion>
Block expand_loops(Block block, const Expansion& expansion) {
  const auto is_pending = [](const Statement* statement) {
    const auto* loop = std::get_if<For>(statement);
    return loop != nullptr && !std::holds_alternative<Serial>(loop->directive);
  };
  return mutate(std::move(block), [&](Statement statement, Block& out) {
    auto* loop = std::get_if<For>(&statement);
    if (loop == nullptr || !std::holds_alternative<Kind>(loop->directive) ||
        std::ranges::any_of(statements_of(loop->body), is_pending))
      return out.push_back(std::move(statement));
    const Kind directive = std::get<Kind>(loop->directive);
    loop->directive = Serial{};
    append(out, expansion(*loop, directive));
  });
}

}  // namespace opwright::loops
