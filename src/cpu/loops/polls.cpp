#include "cpu/loops/polls.h"

#include <algorithm>

#include "cpu/loops/traverse.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

/// A constant count beyond this is as good as unknown.
constexpr std::int64_t kLongestShortLoop = 4096;

bool is_short(const Expr& begin, const Expr& end) {
  return as_integer(end - begin).value_or(kLongestShortLoop + 1) <= kLongestShortLoop;
}

bool has_long_reduction(const Exprs& roots) {
  return std::ranges::any_of(reductions_in(roots),
                             [](const Expr& e) { return !is_short(e[1], e[2]); });
}

bool may_run_long(const Statement* statement) {
  const auto* loop = std::get_if<For>(statement);
  return (loop != nullptr && !is_short(loop->begin, loop->end)) ||
         std::holds_alternative<Invoke>(*statement) ||
         std::holds_alternative<Parallel>(*statement) ||
         has_long_reduction(operands_of(*statement));
}

/// Follows the integers that move with a loop's variable, to find an address among them.
class Walk {
 public:
  explicit Walk(const Expr& variable) : moving_{variable} {}

  bool is_made_by(const Statement& statement) {
    const auto* let = std::get_if<Let>(&statement);
    if (let != nullptr && moves(let->value)) moving_.insert(let->variable);
    if (const auto* store = std::get_if<Store>(&statement))
      return moves(store->offset) || reads({store->value});
    if (const auto* accumulate = std::get_if<Accumulate>(&statement))
      return reads({accumulate->term()});
    return (let != nullptr || std::holds_alternative<Transpose>(statement)) &&
           reads(operands_of(statement));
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

  bool reads(const Exprs& roots) {
    return std::ranges::any_of(
        nodes_of(roots), [&](const Expr& part) { return part->op == Op::Read && moves(part); });
  }

  ExprSet moving_;
  ExprSet visited_;
};

bool needs_poll(const For& loop) {
  const std::vector<const Statement*> body = statements_of(loop.body);
  if (std::ranges::any_of(body, may_run_long)) return true;
  Walk walk(loop.variable);
  return !is_short(loop.begin, loop.end) &&
         std::ranges::none_of(body, [&](const Statement* s) { return walk.is_made_by(*s); });
}

}  // namespace

Block insert_polls(Block block) {
  return mutate(std::move(block), [](Statement statement, Block& out) {
    auto* loop = std::get_if<For>(&statement);
    if (loop != nullptr && needs_poll(*loop)) loop->body.emplace_back(Poll{});
    if (auto* tasks = std::get_if<Parallel>(&statement))
      tasks->body.emplace(tasks->body.begin(), Poll{});
    out.push_back(std::move(statement));
  });
}

bool needs_poll(const Expr& reduction) {
  // It is serial, and so may be slow even where it walks through memory.
  return has_long_reduction({reduction});
}

}  // namespace opwright::loops
