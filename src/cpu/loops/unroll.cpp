#include "cpu/loops/unroll.h"

#include <algorithm>
#include <deque>

#include "analysis/polynomial.h"
#include "cpu/loops/prefetch.h"
#include "cpu/loops/traverse.h"
#include "cpu/schedule/layouts.h"
#include "cpu/schedule/target.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

/// One iteration's copy of a body, with accumulators of its own.
class Iteration {
 public:
  /// `is_active` is whether the loop has this iteration.
  Iteration(const Expr& variable, const Expr& value, Expr is_active = boolean(true))
      : names_{{variable, value}}, value_(value), is_active_(std::move(is_active)) {}
  Iteration(const Iteration&) = delete;
  Iteration& operator=(const Iteration&) = delete;

  Expr operator()(const Expr& e) { return rewriter_(e); }

  /// For statements that hold no others.
  Statement operator()(Statement statement) {
    for (Expr* bound : parts_of(statement).bound) rename(*bound);
    statement = map_operands(std::move(statement), std::ref(rewriter_));
    if (Expr* guard = guard_of(statement)) *guard = *guard & is_active_;
    return statement;
  }

  void rename(Expr& name) {
    name = names_.try_emplace(name, variable(name->name, name->type)).first->second;
  }

 private:
  /// Indices become canonical, so that iterations which read one element say so in the same way.
  Expr rewrite(const Expr& e) const {
    if (const auto found = names_.find(e); found != names_.end()) return found->second;
    if (e->op == Op::Read) {
      const bool moves = std::ranges::includes(e->variables, value_->variables);
      return with_args(e, {e[0], canonical(e[1]), moves ? e[2] & is_active_ : e[2]});
    }
    return e->op == Op::Inside ? inside(canonical(e[0]), e[1]) : e;
  }

  ExprMap<Expr> names_;
  Expr value_;
  Expr is_active_;
  Rewriter rewriter_{[this](const Expr& e) { return rewrite(e); }};
};

/// One copy of the control flow in `body`, and within it each other statement once for each of the
/// iterations of `variable`.
Block interleave(Block body, const Expr& variable, std::deque<Iteration>& iterations) {
  return mutate(std::move(body), [&](Statement statement, Block& out) {
    match(
        statement,
        [&](OneOf<Let, Declare, Accumulate, Fetch, Store, Spill, Prefetch> auto&) {
          for (Iteration& iteration : iterations) {
            Statement copy = iteration(statement);
            const auto* prefetch = std::get_if<Prefetch>(&copy);
            if (prefetch == nullptr || !is_covered(out, *prefetch, kCacheLine))
              out.push_back(std::move(copy));
          }
        },
        [&](OneOf<Lanes, For, SplitInterior, Poll> auto&) { out.push_back(std::move(statement)); },
        [&](If& branch) {
          expect(iterations.size() == 1 || !uses(branch.condition, variable),
                 "jammed iterations would branch apart");
          append(out, when(iterations.front()(branch.condition), std::move(branch.then),
                           std::move(branch.otherwise)));
        },
        [&](Transpose& transpose) {
          transpose.columns.resize(iterations.size(), Expr(transpose.columns[0]));
          for (std::size_t i = 0; i < iterations.size(); ++i)
            iterations[i].rename(transpose.columns[i]);
          out.push_back(std::move(statement));
        },
        [](OneOf<Invoke, Parallel, Local, Break, Return> auto&) {
          internal_error("a statement cannot be jammed");
        });
  });
}

Block jammed_copies(const For& loop, const Expr& first, std::int64_t count) {
  std::deque<Iteration> iterations;
  for (std::int64_t i = 0; i < count; ++i) iterations.emplace_back(loop.variable, first + i);
  return interleave(loop.body, loop.variable, iterations);
}

/// The reads of a body that only its stored values use, and only as numbers.
Exprs plain_reads(const Block& body) {
  Exprs values;
  Exprs others;
  for (const Statement& statement : body) {
    if (const auto* store = std::get_if<Store>(&statement)) {
      values.push_back(store->value);
      append(others, {store->offset, store->guard});
    } else if (const auto* spill = std::get_if<Spill>(&statement)) {
      others.push_back(spill->store.guard);
    }
  }
  Exprs reads = nodes_of(values, reads_memory);
  for (const Expr& e : reads) {
    if (e->op == Op::Read || e->op == Op::Inside || e->op == Op::Reduce) append(others, e->args);
  }
  const Exprs excluded = nodes_of(others);
  std::erase_if(reads, [&](const Expr& e) { return e->op != Op::Read || contains(excluded, e); });
  return reads;
}

/// Gives the reads in a vector loop their Transposes, each with one variable that stands for all
/// its columns. A row is what one lane reads, with `outer` at `across`, where `is_active`.
void transpose_reads(Block& body, const Lanes& lanes, const Expr& outer, const Expr& across,
                     const Expr& is_active) {
  Substitution columns;
  Block squares;
  for (const Expr& e : plain_reads(body)) {
    if (constant_slope(e[1], outer) != 1 || !uses(e[1], lanes.variable) ||
        is_dense_stride(constant_slope(e[1], lanes.variable)))
      continue;
    Rewriter mask([&](const Expr& part) {
      return part->op == Op::Read && uses(part, outer)
                 ? with_args(part, {part[0], part[1], part[2] & is_active})
                 : part;
    });
    const Expr row = substitute(mask(e), outer, across);
    Transpose square{{variable("column", e->type)}};
    for (int lane = 0; lane < lanes.width; ++lane)
      square.rows.push_back(substitute(row, lanes.variable, lane));
    columns.add(e, square.columns[0]);
    squares.emplace_back(std::move(square));
  }
  for (Statement& statement : body) {
    if (auto* store = std::get_if<Store>(&statement)) store->value = columns(store->value);
    if (auto* spill = std::get_if<Spill>(&statement))
      spill->store.value = columns(spill->store.value);
  }
  body.insert(body.begin(), squares.begin(), squares.end());
}

Block jam_transposing(const For& loop, int lanes) {
  const Expr first = variable(loop.variable->name);
  const Expr across = variable("across");
  // A vector loop comes just after its Lanes.
  Block body = mutate(loop.body, [&](Statement statement, Block& out) {
    if (const auto* along = out.empty() ? nullptr : std::get_if<Lanes>(&out.back())) {
      transpose_reads(std::get<For>(statement).body, *along, loop.variable, first + across,
                      inside(across, loop.end - first));
    }
    out.push_back(std::move(statement));
  });
  std::deque<Iteration> iterations;
  for (int i = 0; i < lanes; ++i)
    iterations.emplace_back(loop.variable, first + i,
                            i == 0 ? boolean(true) : lt(i, loop.end - first));
  return {Lanes{across, lanes}, For{first, loop.begin, loop.end, lanes,
                                    interleave(std::move(body), loop.variable, iterations)}};
}

Block jam(const For& loop, const Jammed& jammed) {
  const int count = jammed.count;
  if (jammed.transposes_reads) return jam_transposing(loop, count);
  const Expr extent = canonical(loop.end - loop.begin);
  if (extent == count) return jammed_copies(loop, loop.begin, count);
  const Expr first = variable(loop.variable->name);
  For rest = loop;
  rest.begin = loop.begin + maximum(extent, 0) / count * count;
  return {For{first, loop.begin, rest.begin, count, jammed_copies(loop, first, count)},
          std::move(rest)};
}

}  // namespace

Block unroll(Block block) {
  return expand_loops<Unrolled>(std::move(block), [](const For& loop, Unrolled) {
    const std::optional<std::int64_t> count = as_integer(loop.end - loop.begin);
    if (!count) internal_error("an unrolled loop has no constant extent");
    Block copies;
    for (std::int64_t i = 0; i < *count; ++i)
      append(copies, jammed_copies(loop, loop.begin + i, 1));
    return copies;
  });
}

Block unroll_and_jam(Block block) {
  return expand_loops<Jammed>(std::move(block), jam);
}

}  // namespace opwright::loops
