#include "autodiff/adjoint.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/access.h"
#include "analysis/variables.h"
#include "autodiff/winners.h"
#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

Adjoint guarded(Adjoint adjoint, const Expr& condition) {
  adjoint.guard = adjoint.guard & condition;
  return adjoint;
}

Adjoint scaled(Adjoint adjoint, const Expr& partial) {
  if (is_constant(partial, -1)) {
    adjoint.value = -adjoint.value;
  } else {
    const bool is_harmless = partial->op == Op::Constant && std::isfinite(partial->value.real);
    adjoint.value =
        make(adjoint.may_be_dead && !is_harmless ? Op::Scale : Op::Mul, {adjoint.value, partial});
  }
  return adjoint;
}

/// The adjoint of the partial in `scale(factor, partial)`. Where the factor is dead the partial
/// counts for nothing, whatever the adjoint is; and so it does where the adjoint is dead.
Adjoint of_partial(const Adjoint& adjoint, const Expr& factor) {
  const Expr zero = number(factor->type, 0);
  const Expr product = make(Op::Scale, {factor, adjoint.value});
  const Expr is_void = boolean(adjoint.may_be_dead) & eq(adjoint.value, zero) & is_nan(product);
  return {select(is_void, zero, product), adjoint.guard, true};
}

Adjoint sum(const Adjoint& a, const Adjoint& b) {
  const Exprs of_a = flatten(Op::And, a.guard);
  const Exprs of_b = flatten(Op::And, b.guard);
  const Expr guard = conjunction(common(of_a, of_b));
  const Expr when_a = conjunction(without(of_a, of_b));
  const Expr when_b = conjunction(without(of_b, of_a));
  if (when_a == ~when_b) {
    return {select(when_a, a.value, b.value), guard, a.may_be_dead || b.may_be_dead};
  }
  const Expr zero = number(a.value->type, 0);
  return {select(when_a, a.value, zero) + select(when_b, b.value, zero), guard,
          (a.may_be_dead || !is_true(when_a)) && (b.may_be_dead || !is_true(when_b))};
}

class Propagation {
 public:
  Propagation(const Program& program, Activity& activity, const Span& span)
      : program_(program), activity_(activity), span_(span) {}

  std::vector<Contribution> contributions;

  void run(const Loops& loops, const std::vector<std::pair<Expr, Adjoint>>& seeds) {
    ExprMap<Adjoint> adjoints;
    const auto send = [&](const Expr& e, const Adjoint& adjoint) {
      if (!activity_.of(e) || is_false(adjoint.guard)) return;
      const auto [entry, is_first] = adjoints.emplace(e, adjoint);
      if (!is_first) entry->second = sum(entry->second, adjoint);
    };
    Exprs roots;
    for (const auto& [root, adjoint] : seeds) {
      roots.push_back(root);
      send(root, adjoint);
    }
    // A reduction's body is among these nodes, but is sent nothing from here.
    const Exprs nodes = nodes_of(roots, [&](const Expr& e) { return activity_.of(e); });
    for (const Expr& e : std::views::reverse(nodes)) {
      const auto found = adjoints.find(e);
      if (found == adjoints.end()) continue;
      const Adjoint adjoint = found->second;
      if (e->op == Op::Load) {
        deposit(loops, e, adjoint);
      } else if (e->op == Op::Reduce) {
        enter(loops, e, adjoint);
      } else if (e->op == Op::Cast || e->op == Op::Narrow) {
        send(e[0], {cast(e[0]->type, adjoint.value), adjoint.guard, adjoint.may_be_dead});
      } else if (const std::optional<Choice> choice = choice_of(e)) {
        send(choice->then, guarded(adjoint, choice->condition));
        send(choice->otherwise, guarded(adjoint, ~choice->condition));
      } else if (e->op == Op::Scale) {
        send(e[0], scaled(adjoint, e[1]));
        send(e[1], of_partial(adjoint, e[0]));
      } else {
        for (int i = 0; i < std::ssize(e->args); ++i) {
          if (activity_.of(e[i])) send(e[i], scaled(adjoint, operation_of(e->op).partial(e, i)));
        }
      }
    }
  }

 private:
  void enter(Loops loops, const Expr& reduction, const Adjoint& adjoint) {
    if (reduction->reduction == Reduction::Max || reduction->reduction == Reduction::Min) {
      const Expr winner = winner_of(reduction);
      run(loops, {{substitute(reduction[4], reduction[0], winner),
                   guarded(adjoint, le(reduction[1], winner))}});
      return;
    }
    const Expr position = variable(reduction[0]->name);
    Substitution rename(reduction[0], position);
    Adjoint term = guarded(adjoint, rename(reduction[3]));
    if (reduction->reduction == Reduction::Product)
      term = scaled(term, product_partial(reduction, position));
    loops.push_back({position, reduction[1], reduction[2], span_});
    run(loops, {{rename(reduction[4]), term}});
  }

  bool visits_every_element(const Loops& loops, const Expr& load) const {
    const Exprs& shape = program_.tensors[load->tensor].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const auto loop = std::ranges::find(loops, load[axis], &Loop::variable);
      if (loop == loops.end() || !is_constant(loop->begin, 0) || loop->end != shape[axis] ||
          std::ranges::count(load->args, load[axis]) > 1) {
        return false;
      }
    }
    const Facts facts(program_);
    return std::ranges::all_of(loops, [&](const Loop& loop) {
      return contains(load->args, loop.variable) || always_runs(facts, loop, loops);
    });
  }

  void deposit(const Loops& loops, const Expr& load, const Adjoint& adjoint) {
    auto same = std::ranges::find_if(contributions, [&](const Contribution& other) {
      return other.tensor == load->tensor && variables_of(other.loops) == variables_of(loops);
    });
    if (same == contributions.end()) {
      same = contributions.insert(same, {.tensor = load->tensor, .loops = loops, .span = span_});
    }
    same->updates.push_back({load->args, adjoint.value, adjoint.guard});
    same->reaches_all |=
        is_true(adjoint.guard) && !adjoint.may_be_dead && visits_every_element(loops, load);
  }

  const Program& program_;
  Activity& activity_;
  const Span& span_;
};

}  // namespace

std::vector<Contribution> propagate(const Program& program, Activity& activity, const Loops& loops,
                                    const std::vector<std::pair<Expr, Adjoint>>& seeds,
                                    const Span& span) {
  Propagation propagation(program, activity, span);
  propagation.run(loops, seeds);
  return std::move(propagation.contributions);
}

}  // namespace opwright
