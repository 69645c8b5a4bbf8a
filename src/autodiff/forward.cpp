#include "autodiff/forward.h"

#include <algorithm>
#include <map>
#include <utility>

#include "autodiff/winners.h"
#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

class Tangents {
 public:
  Tangents(const Program& program, Activity& activity) : program_(program), activity_(activity) {}

  std::map<TensorId, TensorId> tensors;

  Expr of(const Expr& e) {
    if (!activity_.of(e)) return number(e->type, 0);
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    return done_[e] = derive(e);
  }

 private:
  Expr derive(const Expr& e) {
    if (e->op == Op::Load) return cast(e->type, program_.load(tensors.at(e->tensor), e->args));
    if (e->op == Op::Cast || e->op == Op::Narrow) return cast(e->type, of(e[0]));
    if (e->op == Op::Reduce) return derive_reduction(e);
    if (const std::optional<Choice> choice = choice_of(e)) {
      return select(choice->condition, of(choice->then), of(choice->otherwise));
    }
    Expr total;
    for (int i = 0; i < std::ssize(e->args); ++i) {
      if (!activity_.of(e[i])) continue;
      const Expr partial = operation_of(e->op).partial(e, i);
      // A zero that stands for a branch not taken stays zero: Scale's own, and a choice's tangent.
      Expr term = make(cannot_be_singular(e) || is_constant(partial, 1) ? Op::Mul : Op::Scale,
                       {of(e[i]), partial});
      if (e->op == Op::Scale)
        term = make(Op::Scale, i == 0 ? Exprs{of(e[0]), e[1]} : Exprs{e[0], of(e[1])});
      total = total ? total + term : term;
    }
    return total;
  }

  static bool cannot_be_singular(const Expr& e) {
    return e->op == Op::Add || e->op == Op::Sub || e->op == Op::Neg || e->op == Op::Mul;
  }

  Expr derive_reduction(const Expr& e) {
    if (e->reduction == Reduction::Max || e->reduction == Reduction::Min) {
      const Expr winner = winner_of(e);
      return select(le(e[1], winner), substitute(of(e[4]), e[0], winner), number(e->type, 0));
    }
    const Expr term =
        e->reduction == Reduction::Sum ? of(e[4]) : of(e[4]) * product_partial(e, e[0]);
    return reduce(Reduction::Sum, e[0], e[1], e[2], e[3], term);
  }

  const Program& program_;
  Activity& activity_;
  ExprMap<Expr> done_;
};

}  // namespace

Program differentiate_forward(Program program, std::span<const TensorId> sources,
                              std::span<const TensorId> tangents) {
  Activity activity(program, sources);
  for (const GradientRule& rule : program.gradient_rules) {
    if (std::ranges::any_of(rule.results,
                            [&](TensorId result) { return activity.of_tensor(result); })) {
      throw Error(ErrorKind::Compile,
                  "forward mode cannot use a gradient of your own, which is a backward pass; use "
                  "`vjp`, or remove `gradient=`",
                  rule.span);
    }
  }
  const std::vector<Stage> stages = program.stages;
  const std::map<TensorId, Winners> winners = find_winners(program, activity);
  Tangents tangent(program, activity);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    tangent.tensors[sources[i]] = tangents[i];
    program.tensors[tangents[i]].is_derivative = true;
  }

  const auto derive = [&](Compute stage) {
    if (!activity.of_tensor(stage.result)) return;
    const Winners wins = stage.is_pointwise() ? Winners{boolean(true)} : winners.at(stage.result);
    const Tensor primal = program.tensors[stage.result];
    stage.init = select(wins.init, tangent.of(stage.init), number(stage.init->type, 0));
    stage.combine = Combine::Add;
    for (std::size_t u = 0; u < stage.updates.size(); ++u) {
      stage.updates[u].value = tangent.of(stage.updates[u].value);
      stage.updates[u].guard = wins.updates[u];
    }
    std::erase_if(stage.updates, [](const Update& update) { return is_constant(update.value, 0); });
    if (stage.is_pointwise()) stage.loops.clear();
    const TensorId result = program.declare("t_" + primal.name, primal.dtype, primal.shape);
    tangent.tensors[std::exchange(stage.result, result)] = result;
    program.stages.push_back(std::move(stage));
  };
  const auto derive_call = [&](const Extern& call) {
    std::ranges::for_each(fallback_copies(program, call), derive);
  };
  for (const Stage& stage : stages) match(stage, derive, derive_call, [](const Sort&) {});

  for (const TensorId result : std::vector(program.results)) {
    const Tensor primal = program.tensors[result];
    program.results.push_back(activity.of_tensor(result)
                                  ? tangent.tensors.at(result)
                                  : program.define("t_" + primal.name, primal.dtype, primal.shape,
                                                   axis_variables(primal.shape.size()),
                                                   number(widened(primal.dtype), 0), {}));
  }
  return prune(std::move(program));
}

}  // namespace opwright
