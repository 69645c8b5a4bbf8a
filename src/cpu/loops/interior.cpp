#include "cpu/loops/interior.h"

#include <algorithm>

#include "analysis/polynomial.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

constexpr std::size_t kFewestTests = 2;
constexpr std::int64_t kLargestShift = std::int64_t{1} << 20;

/// Calls `visit` on every expression of a nest's statements that is not a name.
template <typename Visit>
void visit_expressions(Block& block, const Visit& visit) {
  for (Statement& statement : block) {
    if (auto* loop = std::get_if<For>(&statement)) {
      visit_expressions(loop->body, visit);
    } else if (auto* branch = std::get_if<If>(&statement)) {
      visit(branch->condition);
      visit_expressions(branch->then, visit);
    } else if (auto* accumulate = std::get_if<Accumulate>(&statement)) {
      visit(accumulate->value);
      visit(accumulate->guard);
      if (accumulate->factor) visit(accumulate->factor);
    } else if (auto* store = std::get_if<Store>(&statement)) {
      for (Expr* e : {&store->offset, &store->value, &store->guard}) visit(*e);
    }
  }
}

void add_bound_variables(const Block& block, Exprs& variables) {
  for (const Statement& statement : block) {
    if (const auto* loop = std::get_if<For>(&statement)) {
      variables.push_back(loop->variable);
      add_bound_variables(loop->body, variables);
    } else if (const auto* branch = std::get_if<If>(&statement)) {
      add_bound_variables(branch->then, variables);
    } else if (const auto* lanes = std::get_if<Lanes>(&statement)) {
      variables.push_back(lanes->variable);
    } else if (const auto* fetch = std::get_if<Fetch>(&statement)) {
      variables.push_back(fetch->variable);
    }
  }
}

/// The tests of `inside(index + shift, size)`, for shifts from `low` to `high`.
struct Extent {
  Expr index;
  Expr size;
  std::int64_t low = 0;
  std::int64_t high = 0;
};

/// `spread` has the loops and lanes that the test is to hold throughout.
std::optional<Extent> extent_of(const Expr& test, const Loops& spread) {
  Extent extent{test[0], test[1]};
  for (const Loop& loop : spread) {
    if (!uses(test, loop.variable)) continue;
    const std::optional<Affine> line = as_affine(extent.index, loop.variable);
    if (!line) return std::nullopt;
    const std::int64_t slope = as_integer(line->slope).value_or(kLargestShift);
    const std::int64_t first = as_integer(loop.begin).value_or(kLargestShift);
    const std::int64_t last = as_integer(loop.end - 1).value_or(kLargestShift);
    const auto is_small = [](std::int64_t n) { return -kLargestShift < n && n < kLargestShift; };
    if (uses(test[1], loop.variable) || !is_small(slope) || !is_small(first) || !is_small(last))
      return std::nullopt;
    extent.index = line->offset;
    extent.low += std::min(slope * first, slope * last);
    extent.high += std::max(slope * first, slope * last);
  }
  const Polynomial index = Polynomial::of(extent.index);
  const std::int64_t shift = index.constant_term();
  if (shift <= -kLargestShift || shift >= kLargestShift) return std::nullopt;
  return Extent{(index - shift).to_expr(), extent.size, extent.low + shift, extent.high + shift};
}

Expr all_inside(const std::vector<Extent>& tests) {
  std::vector<Extent> merged;
  for (const Extent& test : tests) {
    const auto same = std::ranges::find_if(merged, [&](const Extent& other) {
      return other.index == test.index && other.size == test.size;
    });
    Extent& extent = same == merged.end() ? merged.emplace_back(test) : *same;
    extent.low = std::min(extent.low, test.low);
    extent.high = std::max(extent.high, test.high);
  }
  Expr all = boolean(true);
  for (const auto& [index, size, low, high] : merged)
    all = all & inside(index + low, size) & inside(index + high, size);
  return all;
}

/// A read that changes gets its address from within the block, so that it is not made before the
/// branch that makes it safe.
Block without_tests(Block body, const ExprSet& tests) {
  Block block;
  ExprMap<Expr> bases;
  ExprMap<Expr> done;
  const auto rewrite = [&](const auto& self, const Expr& e) -> Expr {
    if (tests.contains(e)) return boolean(true);
    if (const auto found = done.find(e); found != done.end()) return found->second;
    Exprs args;
    for (const Expr& operand : e->args) args.push_back(self(self, operand));
    if (args == e->args) return done[e] = e;
    if (e->op == Op::Read) {
      Expr& base = bases[args[0]];
      if (!base) base = let(block, "interior", args[0]);
      args[0] = base;
    }
    return done[e] = with_args(e, std::move(args));
  };
  visit_expressions(body, [&](Expr& e) { e = rewrite(rewrite, e); });
  append(block, std::move(body));
  return block;
}

bool split_loop(For& loop, const Loops& spread) {
  Exprs roots;
  visit_expressions(loop.body, [&](const Expr& e) { roots.push_back(e); });
  const Exprs nodes = nodes_of(roots);
  Exprs inner = variables_of(spread);
  add_bound_variables(loop.body, inner);
  for (const Expr& e : nodes) {
    if (e->op == Op::Reduce) inner.push_back(e[0]);
  }
  ExprSet tests;
  std::vector<Extent> extents;
  std::size_t moving = 0;
  for (const Expr& e : nodes) {
    const std::optional<Extent> extent = e->op == Op::Inside ? extent_of(e, spread) : std::nullopt;
    if (!extent || uses_any(extent->index, inner) || uses_any(extent->size, inner)) continue;
    tests.insert(e);
    extents.push_back(*extent);
    if (uses(extent->index, loop.variable))
      moving += extent->low == extent->high ? 1 : kFewestTests;
  }
  if (moving < kFewestTests) return false;
  Block interior = without_tests(loop.body, tests);
  loop.body = {If{all_inside(extents), std::move(interior), std::move(loop.body)}};
  return true;
}

/// Splits the innermost loops that gain by it. A loop that follows another in its block runs what
/// is left over, which is not worth the time to compile.
bool split_within(Block& block, Loops spread) {
  for (Statement& statement : block) {
    if (const auto* lanes = std::get_if<Lanes>(&statement))
      spread.push_back({lanes->variable, 0, lanes->width});
    if (auto* branch = std::get_if<If>(&statement)) return split_within(branch->then, spread);
    auto* loop = std::get_if<For>(&statement);
    if (loop == nullptr) continue;
    return split_within(loop->body, spread) ||
           (!contains(variables_of(spread), loop->variable) && split_loop(*loop, spread));
  }
  return false;
}

}  // namespace

Block split_interior(Block block, const Loops& window) {
  split_within(block, window);
  return block;
}

}  // namespace opwright::loops
