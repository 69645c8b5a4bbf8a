#include "transform/straighten_windows.h"

#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// A window may be this much longer than the axis that cuts it short.
constexpr std::int64_t kLongestOverhang = 64;

struct Window {
  Loop loop;
  /// The old variable, in terms of the new.
  Expr position;
  Expr guard;
};

/// The atom of `sum` that is an `op`, stands alone in its term, and has this coefficient.
Expr lone_atom(const Polynomial& sum, Op op, std::int64_t coefficient) {
  for (const Polynomial::Term& term : sum.terms()) {
    if (term.coefficient == coefficient && term.atoms.size() == 1 && term.atoms[0]->op == op)
      return term.atoms[0];
  }
  return {};
}

std::optional<Window> window_of(const Facts& facts, const Loop& loop, Specialisation& sizes) {
  const Polynomial extent = Polynomial::of(loop.extent());
  const Expr first = lone_atom(extent, Op::Max, -1);
  const Expr last = lone_atom(extent, Op::Min, 1);
  if ((!first && !last) || sizes.knows(loop.extent()) || loop.extent()->reads_memory)
    return std::nullopt;
  // The loop is as long as the range from the greatest of `lows` to the least of `highs`.
  const Expr low = first ? first : loop.begin;
  const Expr high = canonical(loop.extent() + low);
  const Exprs lows = first ? first->args : Exprs{low};
  const Exprs highs = last ? Exprs{high - last + last[0], high - last + last[1]} : Exprs{high};
  for (std::size_t i = 0; i < lows.size(); ++i) {
    for (std::size_t j = 0; j < highs.size(); ++j) {
      const Expr length = canonical(highs[j] - lows[i]);
      if (sizes.knows(lows[i]) || !sizes.knows(length) || facts.range_of(length).may_wrap ||
          Polynomial::of(highs[j] - lows[i]).has_wrapped())
        continue;
      const Expr& other_low = lows[lows.size() - 1 - i];
      const Expr& other_high = highs[highs.size() - 1 - j];
      const Expr room = canonical(other_high - other_low);
      const Expr longest = kLongestOverhang + (first && last && sizes.knows(room) ? room : 0);
      if (as_integer(length).value_or(INT64_MAX) > kLongestOverhang &&
          !sizes.may_assume(le(length, longest)))
        continue;
      const Loop straight{variable(loop.variable->name), 0, length, loop.span};
      const Expr at = lows[i] + straight.variable;
      const Expr guard = first && last ? inside(at - other_low, room)
                         : first       ? le(other_low, at)
                                       : lt(at, other_high);
      return Window{straight, loop.begin + at - low, guard};
    }
  }
  return std::nullopt;
}

}  // namespace

Program straighten_windows(Program program, Specialisation& sizes) {
  const Facts facts(program);
  bool changed = false;
  Rewriter straighten([&](const Expr& e) {
    // An argmax gives its variable, which would no longer be the position.
    if (e->op != Op::Reduce || e->reduction >= Reduction::ArgMax) return e;
    const std::optional<Window> window = window_of(facts, {e[0], e[1], e[2]}, sizes);
    if (!window) return e;
    changed = true;
    Substitution shift(e[0], window->position);
    return with_args(
        e, {window->loop.variable, 0, window->loop.end, window->guard & shift(e[3]), shift(e[4])});
  });
  for (Compute& stage : computes_of(program)) {
    stage = map_expressions(std::move(stage), std::ref(straighten));
    for (std::size_t i = 0; i < stage.loops.size(); ++i) {
      const std::optional<Window> window = window_of(facts, stage.loops[i], sizes);
      if (!window) continue;
      changed = true;
      Substitution shift(stage.loops[i].variable, window->position);
      stage = map_expressions(std::move(stage), [&](const Expr& e) { return shift(e); });
      stage.loops[i] = window->loop;
      for (Update& update : stage.updates) update.guard = window->guard & update.guard;
    }
  }
  return changed ? simplify(std::move(program)) : program;
}

}  // namespace opwright
