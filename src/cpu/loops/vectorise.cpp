#include "cpu/loops/vectorise.h"

#include <algorithm>

#include "analysis/polynomial.h"
#include "cpu/loops/traverse.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

/// Rewrites a loop's body for one width.
class Widening {
 public:
  /// If there is only one vector, `only` is where it starts.
  Widening(const For& loop, int width, bool is_masked, const Expr& only)
      : variable_(loop.variable),
        width_(width),
        first_(only ? only : variable("first")),
        mask_(is_masked ? inside(lane_, loop.end - first_) : boolean(true)) {}

  Block run(Block body, const Expr& begin, const Expr& end) {
    body = mutate(std::move(body),
                  [&](Statement s, Block& out) { out.push_back(widen(std::move(s))); });
    if (first_->op == Op::Constant)
      return {Lanes{lane_, width_}, For{variable("once"), 0, 1, 1, std::move(body)}};
    return {Lanes{lane_, width_}, For{first_, begin, end, width_, std::move(body)}};
  }

 private:
  Expr rewrite(const Expr& e) const {
    if (e == variable_) return first_ + lane_;
    if (e->op != Op::Read || !(uses(e[1], lane_) || uses(e[2], lane_))) return e;
    return read(e->storage, e[0], e[1], e[2] & mask_);
  }

  Statement widen(Statement statement) {
    statement = map_operands(std::move(statement), std::ref(rewriter_));
    const auto widen_store = [&](Store& store) {
      store.guard = store.guard & mask_;
      store.width = width_;
    };
    match(
        statement, widen_store, [&](Spill& spill) { widen_store(spill.store); },
        [&](Declare& declare) {
          declare.width = width_;
          own_.push_back(declare.name);
        },
        [&](Accumulate& accumulate) {
          // The idle lanes of an accumulator that lives within the loop are never stored.
          if (!contains(own_, accumulate.name)) accumulate.guard = accumulate.guard & mask_;
          accumulate.width = width_;
        },
        [](OneOf<Let, For, If, SplitInterior, Fetch, Prefetch, Poll> auto&) {},
        [](OneOf<Local, Lanes, Transpose, Invoke, Parallel, Break, Return> auto&) {
          internal_error("a statement has no form in vectors");
        });
    return statement;
  }

  Expr variable_;
  int width_;
  Expr first_;
  Expr lane_ = variable("lane");
  Expr mask_;
  Exprs own_;
  Rewriter rewriter_{[this](const Expr& e) { return rewrite(e); }};
};

bool has_loop(const Block& block) {
  return std::ranges::any_of(statements_of(block), [](const Statement* statement) {
    return std::holds_alternative<For>(*statement);
  });
}

Block vector_loops(const For& loop, const Vectorised& vectors) {
  const int lanes = vectors.lanes;
  const int wide = lanes * vectors.unroll;
  Block block;
  Expr done = loop.begin;
  // Takes vectors of `width` while they leave no more than `idle` lanes unused.
  const auto take = [&](int width, int idle) {
    const Expr remaining = canonical(loop.end - done);
    const Expr end =
        idle + 1 == width ? loop.end : done + maximum(remaining + idle, 0) / width * width;
    const std::optional<std::int64_t> count = as_integer(canonical(end - done));
    if (count && *count <= 0) return;
    const bool is_once = count && *count <= width && as_integer(done);
    const bool is_masked = idle > 0 && as_integer(remaining % width) != 0;
    append(block,
           Widening(loop, width, is_masked, is_once ? done : Expr()).run(loop.body, done, end));
    done = end;
  };
  // Around another loop, a mask is made once for many uses, and more sums in flight are worth it.
  const bool masks_wide = vectors.has_cheap_masks && has_loop(loop.body);
  if (wide > lanes) take(wide, masks_wide ? (wide / 2) - 1 : 0);
  if (!vectors.has_cheap_masks) take(lanes, 0);
  take(lanes, lanes - 1);
  return block;
}

}  // namespace

Block vectorise(Block block) {
  return expand_loops<Vectorised>(std::move(block), vector_loops);
}

}  // namespace opwright::loops
