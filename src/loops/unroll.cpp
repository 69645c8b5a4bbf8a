#include "loops/unroll.h"

#include <deque>

#include "analysis/polynomial.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

/// One iteration's copy of a body, with accumulators of its own.
class Iteration {
 public:
  Iteration(const Expr& variable, const Expr& value) : names_{{variable, value}} {}
  Iteration(const Iteration&) = delete;
  Iteration& operator=(const Iteration&) = delete;

  Expr operator()(const Expr& e) { return rewriter_(e); }

  /// For statements that hold no others.
  Statement operator()(Statement statement) {
    const auto rewrite = [&](auto&... parts) { ((parts = rewriter_(parts)), ...); };
    if (auto* declare = std::get_if<Declare>(&statement)) {
      rename(declare->name);
    } else if (auto* accumulate = std::get_if<Accumulate>(&statement)) {
      rewrite(accumulate->name, accumulate->value, accumulate->guard);
    } else if (auto* fetch = std::get_if<Fetch>(&statement)) {
      rename(fetch->variable);
      rewrite(fetch->name);
    } else if (auto* prefetch = std::get_if<Prefetch>(&statement)) {
      rewrite(prefetch->offset);
    } else {
      auto& store = std::get<Store>(statement);
      rewrite(store.offset, store.value, store.guard);
    }
    return statement;
  }

 private:
  void rename(Expr& name) {
    name = names_.try_emplace(name, variable(name->name, name->type)).first->second;
  }

  /// Indices become canonical, so that iterations which read one element say so in the same way.
  Expr rewrite(const Expr& e) const {
    if (const auto found = names_.find(e); found != names_.end()) return found->second;
    if (e->op == Op::Read) return with_args(e, {e[0], canonical(e[1]), e[2]});
    return e->op == Op::Inside ? inside(canonical(e[0]), e[1]) : e;
  }

  ExprMap<Expr> names_;
  Rewriter rewriter_{[this](const Expr& e) { return rewrite(e); }};
};

Block interleave(const Block& body, std::deque<Iteration>& iterations) {
  Block block;
  Iteration& first = iterations.front();
  for (const Statement& statement : body) {
    if (const auto* loop = std::get_if<For>(&statement)) {
      block.emplace_back(For{loop->variable, loop->begin, loop->end, loop->step,
                             interleave(loop->body, iterations)});
    } else if (const auto* branch = std::get_if<If>(&statement)) {
      append(block, when(first(branch->condition), interleave(branch->then, iterations)));
    } else if (std::holds_alternative<Lanes>(statement)) {
      block.push_back(statement);
    } else {
      for (Iteration& iteration : iterations) block.push_back(iteration(statement));
    }
  }
  return block;
}

Block side_by_side(const For& loop, const Expr& first, std::int64_t count) {
  std::deque<Iteration> iterations;
  for (std::int64_t i = 0; i < count; ++i) iterations.emplace_back(loop.variable, first + i);
  return interleave(loop.body, iterations);
}

}  // namespace

Block unroll(const For& loop, std::int64_t count) {
  Block block;
  for (std::int64_t i = 0; i < count; ++i) append(block, side_by_side(loop, loop.begin + i, 1));
  return block;
}

Block jam(const For& loop, std::int64_t count) {
  const Expr extent = canonical(loop.end - loop.begin);
  if (extent == count) return side_by_side(loop, loop.begin, count);
  const Expr first = variable(loop.variable->name);
  For rest = loop;
  rest.begin = loop.begin + maximum(extent, 0) / count * count;
  return {For{first, loop.begin, rest.begin, count, side_by_side(loop, first, count)},
          std::move(rest)};
}

}  // namespace opwright::loops
