#include "cpu/loops/stops.h"

#include <algorithm>

#include "ir/traverse.h"

namespace opwright::loops {
namespace {

/// A constant count beyond this is as good as unknown.
constexpr std::int64_t kLongestShortLoop = 4096;

bool is_short(const For& loop) {
  return as_integer(loop.end - loop.begin).value_or(kLongestShortLoop + 1) <= kLongestShortLoop;
}

/// Whether `test` holds for a statement of the block, at any depth, in order.
template <typename Test>
bool any_statement(const Block& block, const Test& test) {
  return std::ranges::any_of(block, [&](const Statement& statement) {
    if (test(statement)) return true;
    if (const auto* loop = std::get_if<For>(&statement)) return any_statement(loop->body, test);
    const auto* branch = std::get_if<If>(&statement);
    return branch != nullptr &&
           (any_statement(branch->then, test) || any_statement(branch->otherwise, test));
  });
}

For loop_of(const Expr& reduction) {
  return {reduction[0],
          reduction[1],
          reduction[2],
          1,
          {Accumulate{.value = reduction[4], .guard = reduction[3]}}};
}

bool has_long_reduction(const Exprs& roots) {
  return std::ranges::any_of(
      nodes_of(roots, [](const Expr& e) { return e->has_reduce; }),
      [](const Expr& e) { return e->op == Op::Reduce && !is_short(loop_of(e)); });
}

bool may_run_long(const Statement& statement) {
  if (const auto* loop = std::get_if<For>(&statement)) return !is_short(*loop);
  if (const auto* let = std::get_if<Let>(&statement)) return has_long_reduction({let->value});
  if (const auto* branch = std::get_if<If>(&statement))
    return has_long_reduction({branch->condition});
  if (const auto* store = std::get_if<Store>(&statement))
    return has_long_reduction({store->offset, store->value, store->guard});
  if (const auto* accumulate = std::get_if<Accumulate>(&statement))
    return has_long_reduction({accumulate->term(), accumulate->guard});
  return std::holds_alternative<Invoke>(statement);
}

/// Follows the integers that move with a loop's variable, to find an address among them.
class Walk {
 public:
  explicit Walk(const Expr& variable) : moving_{variable} {}

  bool is_made_by(const Statement& statement) {
    if (const auto* let = std::get_if<Let>(&statement)) {
      if (moves(let->value)) moving_.insert(let->variable);
      return reads(let->value);
    }
    if (const auto* store = std::get_if<Store>(&statement))
      return moves(store->offset) || reads(store->value);
    if (const auto* transpose = std::get_if<Transpose>(&statement))
      return reads(transpose->rows[0]);
    const auto* accumulate = std::get_if<Accumulate>(&statement);
    return accumulate != nullptr && reads(accumulate->term());
  }

 private:
  /// A remainder comes round again, however long the loop is.
  bool moves(const Expr& e) {
    if (moving_.contains(e)) return true;
    if (e->op == Op::Mod || e->op == Op::And || !visited_.insert(e).second) return false;
    if (std::ranges::none_of(e->args, [&](const Expr& operand) { return moves(operand); }))
      return false;
    moving_.insert(e);
    return true;
  }

  bool reads(const Expr& e) {
    return std::ranges::any_of(
        nodes_of(e), [&](const Expr& part) { return part->op == Op::Read && moves(part); });
  }

  ExprSet moving_;
  ExprSet visited_;
};

}  // namespace

bool looks_for_stop(const For& loop) {
  if (any_statement(loop.body, may_run_long)) return true;
  Walk walk(loop.variable);
  return !is_short(loop) &&
         !any_statement(loop.body, [&](const Statement& s) { return walk.is_made_by(s); });
}

bool looks_for_stop(const Expr& reduction) {
  // It is serial, and so may be slow even where it walks through memory.
  const For loop = loop_of(reduction);
  return !is_short(loop) || any_statement(loop.body, may_run_long);
}

}  // namespace opwright::loops
