#include "cpu/loops/interior.h"

#include <algorithm>

#include "analysis/polynomial.h"
#include "cpu/loops/traverse.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

constexpr std::size_t kFewestTests = 2;
constexpr std::int64_t kLargestShift = std::int64_t{1} << 20;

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
    Exprs args = mapped(e->args, [&](const Expr& operand) { return self(self, operand); });
    if (args == e->args) return done[e] = e;
    if (e->op == Op::Read) {
      Expr& base = bases[args[0]];
      if (!base) base = let(block, "interior", args[0]);
      args[0] = base;
    }
    return done[e] = with_args(e, std::move(args));
  };
  body = mutate(std::move(body), [&](Statement statement, Block& out) {
    out.push_back(
        map_operands(std::move(statement), [&](const Expr& e) { return rewrite(rewrite, e); }));
  });
  append(block, std::move(body));
  return block;
}

bool split_loop(For& loop, const Loops& spread) {
  Exprs roots;
  Exprs inner = variables_of(spread);
  for (const Statement* statement : statements_of(loop.body)) {
    append(inner, variables_bound_by(*statement));
    // The tests in a loop's bounds are made seldom, and those in a prefetch are for later rows.
    if (!std::holds_alternative<For>(*statement) && !std::holds_alternative<Prefetch>(*statement))
      append(roots, operands_of(*statement));
  }
  const Exprs nodes = nodes_of(roots);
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

Block split_interiors(Block block) {
  return mutate(std::move(block), [](Statement statement, Block& out) {
    auto* nest = std::get_if<SplitInterior>(&statement);
    if (nest == nullptr) return out.push_back(std::move(statement));
    split_within(nest->body, nest->window);
    append(out, std::move(nest->body));
  });
}

}  // namespace opwright::loops
