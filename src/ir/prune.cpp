#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/program.h"
#include "ir/scan.h"

namespace opwright {
namespace {

using Tensors = std::vector<TensorId>;

Tensors roots_of(const Program& program) {
  Tensors roots;
  for (const Check& check : program.checks) append(roots, tensors_read(expressions_of(check)));
  append(roots, program.results);
  for (const GradientRule& rule : program.gradient_rules) append(roots, rule.tensors());
  return roots;
}

/// Notes what each tensor of `stages` needs. `control` is what the scans around them need.
void add_needs(const Program& program, const std::vector<Stage>& stages, const Tensors& control,
               std::vector<Tensors>& needs) {
  for (const Stage& stage : stages) {
    const auto* scan = std::get_if<Scan>(&stage);
    if (scan == nullptr) {
      Tensors read = tensors_read(program, stage);
      append(read, control);
      for (const TensorId result : results_of(stage)) needs[result] = read;
      continue;
    }
    Tensors inner = control;
    append(inner, tensors_read({scan->count}));
    if (scan->limit >= 0) inner.push_back(scan->limit);
    for (const Carry& carry : scan->carries) {
      needs[carry.previous] = {carry.last};
      needs[carry.last] = inner;
      append(needs[carry.last], {carry.initial, carry.next});
      append(needs[carry.last], tensors_read(program.tensors[carry.last].shape));
    }
    add_needs(program, scan->body, inner, needs);
  }
}

std::vector<bool> live_tensors(const Program& program, Tensors pending) {
  std::vector<Tensors> needs(program.tensors.size());
  add_needs(program, program.stages, {}, needs);
  std::vector<bool> live(needs.size());
  while (!pending.empty()) {
    const TensorId tensor = pending.back();
    pending.pop_back();
    if (live[tensor]) continue;
    live[tensor] = true;
    append(pending, needs[tensor]);
  }
  return live;
}

/// Puts stages in order, depth first from some roots.
class Ordering {
 public:
  /// `scan` is the one whose body they are, or null.
  Ordering(const Program& program, std::vector<Stage> stages, const Scan* scan)
      : stages_(std::move(stages)), states_(stages_.size()), overwritten_(stages_.size()) {
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      reads_.push_back(tensors_read(program, stages_[i]));
      for (const TensorId tensor : tensors_defined(stages_[i])) owners_[tensor] = i;
      if (scan != nullptr || !program.steps.empty()) overwritten_[i] = starts_of(stages_[i]);
    }
    if (scan == nullptr) return;
    for (const Carry& carry : scan->carries)
      overwritten_[owners_.at(carry.next)].push_back(carry.previous);
  }

  std::vector<Stage> from(const Tensors& roots) && {
    for (const TensorId root : roots) visit_owner(root);
    return std::move(ordered_);
  }

 private:
  enum class State : std::uint8_t { New, Open, Done };

  void visit_owner(TensorId tensor) {
    if (const auto found = owners_.find(tensor); found != owners_.end()) visit(found->second);
  }

  void visit(std::size_t stage) {
    if (states_[stage] != State::New) return;
    states_[stage] = State::Open;
    for (const TensorId operand : reads_[stage]) visit_owner(operand);
    for (const TensorId start : overwritten_[stage]) {
      for (std::size_t other = 0; other < stages_.size(); ++other) {
        std::set<std::size_t> seen;
        if (contains(reads_[other], start) && !waits(other, seen)) visit(other);
      }
    }
    states_[stage] = State::Done;
    ordered_.push_back(stages_[stage]);
  }

  /// Whether a stage needs one that is being visited.
  bool waits(std::size_t stage, std::set<std::size_t>& seen) const {
    if (states_[stage] != State::New) return states_[stage] == State::Open;
    return seen.insert(stage).second && std::ranges::any_of(reads_[stage], [&](TensorId operand) {
             return owners_.contains(operand) && waits(owners_.at(operand), seen);
           });
  }

  std::vector<Stage> stages_;
  std::vector<State> states_;
  /// What each stage could write over, if it came after the other readers.
  std::vector<Tensors> overwritten_;
  std::vector<Tensors> reads_;
  std::map<TensorId, std::size_t> owners_;
  std::vector<Stage> ordered_;
};

std::vector<Stage> pruned(const Program& program, std::vector<Stage> stages, const Tensors& roots,
                          const std::vector<bool>& live, const Scan* owner) {
  const auto is_live = [&](TensorId tensor) { return live[tensor]; };
  std::erase_if(stages, [&](const Stage& stage) {
    return std::ranges::none_of(tensors_defined(stage), is_live);
  });
  for (Stage& stage : stages) {
    auto* scan = std::get_if<Scan>(&stage);
    if (scan == nullptr) continue;
    std::erase_if(scan->carries, [&](const Carry& carry) { return !live[carry.last]; });
    Tensors inner = mapped(scan->carries, &Carry::next);
    append(inner, roots);
    scan->body = pruned(program, std::move(scan->body), inner, live, scan);
  }
  return Ordering(program, std::move(stages), owner).from(roots);
}

}  // namespace

Program prune(Program program) {
  std::erase_if(program.gradient_rules, [&](const GradientRule& rule) {
    return std::ranges::none_of(program.stages, [&](const Stage& stage) {
      return contains(tensors_defined(stage), rule.results.front());
    });
  });
  const Tensors roots = roots_of(program);
  const std::vector<bool> live = live_tensors(program, roots);
  program.stages = pruned(program, std::exchange(program.stages, {}), roots, live, nullptr);
  return program;
}

}  // namespace opwright
