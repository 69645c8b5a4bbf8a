#include "transform/square_triangles.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"

namespace opwright {
namespace {

/// Whether a bound moves evenly with the loops around it, but for rounding and clipping.
bool is_even(const Expr& bound, const Exprs& outer) {
  const auto varies = [&](const Expr& e) { return uses_any(e, outer); };
  return !bound->reads_memory && std::ranges::all_of(nodes_of(bound, varies), [&](const Expr& e) {
    if (e->op == Op::FloorDiv) return !varies(e[1]);
    if (e->op == Op::Mul) return !varies(e[0]) || !varies(e[1]);
    return e->op == Op::Variable || e->op == Op::Add || e->op == Op::Sub || e->op == Op::Neg ||
           e->op == Op::Min || e->op == Op::Max;
  });
}

class Squaring {
 public:
  explicit Squaring(const Program& program) : facts_(program) {}

  bool has_changed() const { return has_changed_; }

  /// Widens `loop`, which stands within `around`, and gives its guard.
  Expr square(Loop& loop, const Loops& around) {
    const Loops behind = loops_behind(around, {loop.begin, loop.end});
    const Exprs outer = variables_of(behind);
    if (behind.empty() || !are_static(behind, around) || !is_even(loop.begin, outer) ||
        !is_even(loop.end, outer))
      return boolean(true);
    const Facts within = facts_.within(behind);
    const std::optional<Expr> low = within.extreme(loop.begin, behind, -1);
    const std::optional<Expr> high = within.extreme(loop.end, behind, 1);
    const std::optional<Expr> longest = within.extreme(canonical(loop.extent()), behind, 1);
    if (!low || !high || !longest || within.range_of(*high - *low).may_wrap) return boolean(true);
    Simplifier simplified(facts_);
    const Loop box{loop.variable, simplified(*low), simplified(*high), loop.span};
    if (!facts_.proves_equal(box.extent(), simplified(*longest))) return boolean(true);
    const Loop old = std::exchange(loop, box);
    has_changed_ = true;
    return (uses_any(old.begin, outer) ? le(old.begin, old.variable) : boolean(true)) &
           (uses_any(old.end, outer) ? lt(old.variable, old.end) : boolean(true));
  }

  /// The same for the reductions in expressions that stand within `around`.
  ExprFunction reductions_within(const Loops& around) {
    return [this, around, done = ExprMap<Expr>()](const Expr& e) mutable {
      return rewrite(e, around, done);
    };
  }

 private:
  Expr rewrite(const Expr& e, const Loops& around, ExprMap<Expr>& done) {
    if (!e->has_reduce) return e;
    if (const auto found = done.find(e); found != done.end()) return found->second;
    if (e->op != Op::Reduce)
      return done[e] = map_args(e, [&](const Expr& each) { return rewrite(each, around, done); });
    Loop loop{e[0], e[1], e[2]};
    // With no iteration, an argmax gives a value that follows from the range.
    const Expr guard = e->reduction < Reduction::ArgMax ? square(loop, around) : boolean(true);
    const ExprFunction inner = reductions_within(joined({around, {loop}}));
    return done[e] = with_args(e, {e[0], loop.begin, loop.end, guard & inner(e[3]), inner(e[4])});
  }

  Facts facts_;
  bool has_changed_ = false;
};

}  // namespace

Program square_triangles(Program program) {
  Squaring squaring(program);
  for (Compute& stage : computes_of(program)) {
    stage.init = squaring.reductions_within(axis_loops(program, stage))(stage.init);
    Loops around;
    for (Loop& loop : stage.loops) {
      const Expr guard = squaring.square(loop, around);
      for (Update& update : stage.updates) update.guard = guard & update.guard;
      around.push_back(loop);
    }
    stage = map_updates(std::move(stage), squaring.reductions_within(around));
  }
  return squaring.has_changed() ? simplify(std::move(program)) : program;
}

}  // namespace opwright
