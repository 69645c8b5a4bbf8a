#include "autodiff/activity.h"

#include <algorithm>

#include "ir/operation.h"
#include "ir/scan.h"

namespace opwright {

Activity::Activity(const Program& program, std::span<const TensorId> sources)
    : tensors_(program.tensors.size()) {
  for (const TensorId source : sources) tensors_[source] = true;
  // A rule's results follow its arguments, which its stages need not read. So they may come later.
  for (bool changed = true; changed;) {
    const std::vector<bool> before = tensors_;
    expressions_.clear();
    const auto follow = [&](const Compute& stage) {
      const auto varies = [&](const Update& update) { return of(update.value); };
      if (!tensors_[stage.result] && (of(stage.init) || std::ranges::any_of(stage.updates, varies)))
        tensors_[stage.result] = true;
    };
    const auto follow_call = [&](const Extern& call) {
      std::ranges::for_each(fallback_copies(program, call), follow);
    };
    // Positions are integers, so a sort is never active.
    follow_stages(program.stages, spread_marks(tensors_), follow, follow_call, [](const Sort&) {});
    for (const GradientRule& rule : program.gradient_rules) {
      if (!any_marked(rule.arguments, tensors_)) continue;
      for (const TensorId result : rule.results) tensors_[result] = true;
    }
    changed = tensors_ != before;
  }
}

bool Activity::of(const Expr& e) {
  if (!is_float(e->type) || !e->reads_memory) return false;
  if (e->op == Op::Load) return of_tensor(e->tensor);
  if (const auto found = expressions_.find(e); found != expressions_.end()) return found->second;
  const bool is_flat =
      e->op >= Op::Select && operation_of(e->op).partial == nullptr && !choice_of(e);
  const bool active =
      !is_flat && std::ranges::any_of(e->args, [&](const Expr& operand) { return of(operand); });
  return expressions_[e] = active;
}

std::vector<bool> dependents_of(const Program& program, std::span<const TensorId> inputs) {
  std::vector<bool> marks(program.tensors.size());
  for (const TensorId input : inputs) marks[input] = true;
  for (const Stage& stage : program.stages) {
    const bool depends = any_marked(tensors_read(program, stage), marks);
    for (const TensorId result : results_of(stage)) marks[result] = depends;
  }
  return marks;
}

}  // namespace opwright
