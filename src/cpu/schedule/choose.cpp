#include "cpu/schedule/choose.h"

#include <algorithm>
#include <iterator>

#include "analysis/fallback.h"
#include "analysis/growth.h"
#include "cpu/schedule/clusters.h"
#include "cpu/schedule/fusion.h"
#include "cpu/schedule/large_temporaries.h"
#include "cpu/schedule/nest_planner.h"
#include "cpu/schedule/recurrence.h"

namespace opwright {
namespace {

Nest shared_nest(const Program& program, const Siblings& siblings) {
  Nest nest = main_nest(program, siblings.stages[0]);
  for (const Compute& stage : std::span(siblings.stages).subspan(1))
    std::ranges::move(main_nest(program, stage).writes, std::back_inserter(nest.writes));
  return nest;
}

class Scheduler {
 public:
  Scheduler(const Program& program, const Target& target)
      : clusters_(cluster_stages(program)),
        large_(large_temporaries(program, target.grains)),
        storage_(program, large_),
        nests_(storage_, target) {}

  Schedule run() {
    // A callee takes its operands as they are declared.
    for_each_of<Extern>(std::vector(program_.stages), [&](const Extern& call) {
      for (const TensorId operand : call.operands) storage_.fix(operand);
    });
    // Its makers and its readers walk along the same rows, which one reader must not turn.
    for (const TensorId tensor : large_) {
      if (outgrows(program_, program_.tensors[tensor].shape) && count_readers(program_, tensor) > 1)
        storage_.fix(tensor);
    }
    // Consumers go first, so that a temporary is laid out for those that read it.
    std::vector<std::vector<Step>> steps(clusters_.size());
    for (std::size_t i = steps.size(); i-- > 0;)
      steps[i] = std::visit([this](const auto& kind) { return plan(kind); }, clusters_[i]);

    for (const TensorId input : program_.inputs) ready_.insert(input);
    for (const TensorId table : tables_of(program_)) ready_.insert(table);
    make_checks();
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const Span span = match(
          clusters_[i], [](const Siblings& siblings) { return siblings.stages[0].span; },
          [](const OneOf<Sort, Extern, Scan> auto& stage) { return stage.span; });
      for (Step& step : steps[i]) append(std::move(step), span);
      make_checks();
    }
    drop_unread_fills();
    std::vector<Step> fused = fuse_steps(storage_, nests_, large_, std::move(steps_));
    return {nests_.target(), storage_.decisions(), std::move(fused)};
  }

 private:
  /// Whether the stage starts from a temporary that nothing else needs, and so can update it in
  /// place.
  bool may_update_in_place(const Compute& stage) const {
    const Expr& init = stage.init;
    if (init->op != Op::Load || init->args != stage.axes || !storage_.is_open(init->tensor))
      return false;
    if (count_readers(program_, init->tensor) > 1 ||
        contains(tensors_read(update_expressions(stage)), init->tensor))
      return false;
    const Tensor& earlier = program_.tensors[init->tensor];
    const Tensor& later = program_.tensors[stage.result];
    return earlier.shape == later.shape && earlier.dtype == later.dtype;
  }

  std::vector<Step> plan(const Siblings& siblings) {
    const Compute& first = siblings.stages[0];
    if (is_fill(first)) return {Fill{first.result, first.init}};

    const Nest nest = shared_nest(program_, siblings);
    Step step = siblings.stages.size() == 1 || match_fallback(first)
                    ? nests_.plan_stage(first, nest)
                    : nests_.plan(nest);
    const std::vector<TensorId> written = tensors_written(step);
    std::vector<Step> steps;
    std::vector<Step> after;
    for (std::size_t i = 0; i < written.size(); ++i) {
      Compute stage = siblings.stages[i];
      const bool has_start =
          static_cast<bool>(std::ranges::find(nest.writes, stage.result, &Write::tensor)->start);
      if (written[i] != stage.result)
        after.emplace_back(nests_.plan_copy(written[i], stage.result, stage.span));
      stage.result = written[i];
      if (stage.is_pointwise() || has_start) continue;
      if (may_update_in_place(stage)) {
        storage_.update_in_place(stage.init->tensor, stage.result);
      } else if (stage.init->op == Op::Constant) {
        steps.emplace_back(Fill{stage.result, stage.init});
      } else {
        steps.emplace_back(nests_.plan(init_nest(program_, stage), 0));
      }
    }
    steps.push_back(std::move(step));
    std::ranges::move(after, std::back_inserter(steps));
    return steps;
  }

  std::vector<Step> plan(Sort sort) {
    sort.keys = storage_.row_major(sort.keys);
    return {sort};
  }

  std::vector<Step> plan(const Extern& call) const { return {call}; }

  std::vector<Step> plan(const Scan& scan) { return {plan_recurrence(storage_, nests_, scan)}; }

  /// Appends a step, after any transposed copies that it is the first to read.
  void append(Step step, const Span& span) {
    const auto& copies = storage_.decisions().copies;
    for (const TensorId tensor : tensors_read(program_, step)) {
      if (copies.contains(tensor) && ready_.insert(tensor).second)
        steps_.emplace_back(nests_.plan_copy(copies.at(tensor).original, tensor, span));
    }
    for (const TensorId tensor : tensors_written(step)) ready_.insert(tensor);
    steps_.push_back(std::move(step));
  }

  /// A scan fills its carries itself, where they start from a constant.
  void drop_unread_fills() {
    std::set<TensorId> read(program_.results.begin(), program_.results.end());
    for (const Step& step : steps_) {
      for (const TensorId tensor : tensors_read(program_, step)) read.insert(tensor);
    }
    std::erase_if(steps_, [&](const Step& step) {
      const auto* fill = std::get_if<Fill>(&step);
      return fill != nullptr && !read.contains(fill->tensor) &&
             !storage_.decisions().in_place.contains(fill->tensor) &&
             program_.compute_of(fill->tensor) != nullptr &&
             is_fill(*program_.compute_of(fill->tensor));
    });
  }

  /// Each check is made as early as it can be, since later stages may be slow on what it refuses.
  void make_checks() {
    for (; checked_ < std::ssize(program_.checks); ++checked_) {
      const auto is_ready = [&](TensorId tensor) { return ready_.contains(tensor); };
      if (!std::ranges::all_of(tensors_read(program_, RunCheck{checked_}), is_ready)) return;
      steps_.emplace_back(RunCheck{checked_});
    }
  }

  std::vector<Cluster> clusters_;
  std::set<TensorId> large_;
  StoragePlanner storage_;
  const Program& program_ = storage_.stored();
  NestPlanner nests_;
  std::vector<Step> steps_;
  /// The tensors that exist after `steps_`.
  std::set<TensorId> ready_;
  int checked_ = 0;
};

}  // namespace

Schedule choose_schedule(const Program& program, const Target& target) {
  return Scheduler(program, target).run();
}

}  // namespace opwright
