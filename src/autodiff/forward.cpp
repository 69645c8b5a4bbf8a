#include "autodiff/forward.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/chains.h"
#include "autodiff/winners.h"
#include "ir/operation.h"
#include "ir/scan.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

class Tangents {
 public:
  Tangents(const Program& program, Activity& activity, const std::map<TensorId, TensorId>& tensors)
      : program_(program), activity_(activity), tensors_(tensors) {}

  Expr of(const Expr& e) {
    if (!activity_.of(e)) return number(e->type, 0);
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    return done_[e] = derive(e);
  }

 private:
  Expr derive(const Expr& e) {
    if (e->op == Op::Load) return cast(e->type, program_.load(tensors_.at(e->tensor), e->args));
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
  const std::map<TensorId, TensorId>& tensors_;
  ExprMap<Expr> done_;
};

/// The tangent of a stage, which has yet to be given its own result.
Compute derive_stage(Tangents& tangent, Compute stage, const Winners& wins, bool is_on_chain) {
  // The last assignment stays, of tangents as of values, so no pass over the whole is needed.
  const bool assigns = is_on_chain && stage.combine == Combine::Assign;
  stage.init = select(assigns ? boolean(true) : wins.init, tangent.of(stage.init),
                      number(stage.init->type, 0));
  for (Update& update : stage.updates) update.value = tangent.of(update.value);
  if (assigns) return stage;
  stage.combine = Combine::Add;
  for (std::size_t u = 0; u < stage.updates.size(); ++u) stage.updates[u].guard = wins.updates[u];
  std::erase_if(stage.updates, [](const Update& update) { return is_constant(update.value, 0); });
  if (stage.is_pointwise()) stage.loops.clear();
  return stage;
}

TensorId zero_tangent(Program& program, TensorId tensor) {
  const Tensor primal = program.tensors[tensor];
  return program.define_zeros("t_" + primal.name, primal.dtype, primal.shape, {});
}

/// Appends the tangents of a program's stages, or of a body's. A scan gains carries for its own.
void add_tangents(Program& program, Activity& activity, std::map<TensorId, TensorId>& tensors,
                  const std::set<TensorId>& chained) {
  const std::size_t count = program.stages.size();
  const std::map<TensorId, Winners> winners = find_winners(program, activity, chained);
  Tangents tangent(program, activity, tensors);
  const auto tangent_in = [&](Program& owner, TensorId tensor) {
    return activity.of_tensor(tensor) ? tensors.at(tensor) : zero_tangent(owner, tensor);
  };
  const auto derive = [&](const Compute& stage) {
    if (!activity.of_tensor(stage.result)) return;
    const Winners wins = stage.is_pointwise() ? Winners{boolean(true)} : winners.at(stage.result);
    Compute derived = derive_stage(tangent, stage, wins, chained.contains(stage.result));
    const Tensor primal = program.tensors[stage.result];
    tensors[stage.result] = derived.result =
        program.declare("t_" + primal.name, primal.dtype, primal.shape);
    program.stages.emplace_back(std::move(derived));
  };
  const auto derive_scan = [&](Scan& scan) {
    std::vector<std::pair<TensorId, Carry>> added;
    for (const Carry& carry : scan.carries) {
      if (!activity.of_tensor(carry.last)) continue;
      added.emplace_back(carry.next, declare_carry(program, tangent_in(program, carry.initial)));
      tensors[carry.previous] = added.back().second.previous;
      tensors[carry.last] = added.back().second.last;
    }
    Program body = body_of(program, scan);
    add_tangents(body, activity, tensors, chained_tensors(scan));
    for (const auto& [next, carry] : added) {
      body.results.push_back(tangent_in(body, next));
      scan.carries.push_back(carry);
    }
    set_body(program, scan, std::move(body));
  };
  for (std::size_t i = 0; i < count; ++i) {
    Stage stage = program.stages[i];
    match(
        stage, derive, derive_scan, [](const Sort&) {},
        [&](const Extern& call) { std::ranges::for_each(fallback_copies(program, call), derive); });
    program.stages[i] = std::move(stage);
  }
}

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
  std::map<TensorId, TensorId> tensors;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    tensors[sources[i]] = tangents[i];
    program.tensors[tangents[i]].is_derivative = true;
  }
  add_tangents(program, activity, tensors, {});
  for (const TensorId result : std::vector(program.results)) {
    program.results.push_back(activity.of_tensor(result) ? tensors.at(result)
                                                         : zero_tangent(program, result));
  }
  return prune(std::move(program));
}

}  // namespace opwright
