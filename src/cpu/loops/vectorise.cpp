#include "cpu/loops/vectorise.h"

#include <algorithm>

#include "analysis/polynomial.h"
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
    widen(body);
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

  void widen(Block& block) {
    for (Statement& statement : block) {
      if (auto* loop = std::get_if<For>(&statement)) {
        widen(loop->body);
      } else if (auto* branch = std::get_if<If>(&statement)) {
        widen(branch->then);
      } else if (auto* declare = std::get_if<Declare>(&statement)) {
        declare->width = width_;
      } else if (auto* accumulate = std::get_if<Accumulate>(&statement)) {
        const bool is_own = std::ranges::count(own_, accumulate->name) != 0;
        *accumulate = {accumulate->name, rewriter_(accumulate->value),
                       rewriter_(accumulate->guard) & (is_own ? boolean(true) : mask_), width_,
                       accumulate->factor ? rewriter_(accumulate->factor) : Expr()};
      } else if (auto* prefetch = std::get_if<Prefetch>(&statement)) {
        prefetch->offset = rewriter_(prefetch->offset);
      } else if (auto* store = std::get_if<Store>(&statement)) {
        store->offset = rewriter_(store->offset);
        store->value = rewriter_(store->value);
        store->guard = rewriter_(store->guard) & mask_;
        store->width = width_;
      }
      // The idle lanes of an accumulator that lives within the loop are never stored.
      if (const auto* declare = std::get_if<Declare>(&statement)) own_.push_back(declare->name);
    }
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
  return std::ranges::any_of(block, [](const Statement& statement) {
    const auto* branch = std::get_if<If>(&statement);
    return std::holds_alternative<For>(statement) || (branch != nullptr && has_loop(branch->then));
  });
}

}  // namespace

Block vectorise(const For& loop, const VectorNest& plan, const Target& target) {
  const int lanes = plan.lanes;
  const int wide = lanes * plan.unroll;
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
  const bool masks_wide = target.has_cheap_masks && has_loop(loop.body);
  if (wide > lanes) take(wide, masks_wide ? (wide / 2) - 1 : 0);
  if (!target.has_cheap_masks) take(lanes, 0);
  take(lanes, lanes - 1);
  return block;
}

}  // namespace opwright::loops
