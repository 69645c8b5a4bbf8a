#include "cpu/schedule/fusion.h"

#include <algorithm>
#include <ranges>

#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "cpu/schedule/chunking.h"
#include "cpu/schedule/fuse_large.h"

namespace opwright {
namespace {

bool is_light(const Step& step) {
  return std::holds_alternative<ParallelNest>(step) || std::holds_alternative<Fill>(step);
}

/// Whether it needs partial results to keep a scattered sum accurate, and so a run of memory.
bool scatters_sums(const Step& step) {
  const auto* parallel = std::get_if<ParallelNest>(&step);
  return parallel != nullptr && !parallel->reduction_loops.empty() &&
         std::ranges::any_of(parallel->body.nest.writes,
                             [](const Write& w) { return !w.start && w.combine == Combine::Add; });
}

/// Joins the nests that gain by sharing the cache, from the last to the first.
class Fusion {
 public:
  Fusion(const Program& program, const Chunking& chunking)
      : program_(program), chunking_(chunking) {}

  std::vector<Step> run() {
    StepFootprints pending = chunking_.all();
    std::vector<Step> steps;
    while (!pending.empty()) take_last(pending, steps);
    std::ranges::reverse(steps);
    return steps;
  }

 private:
  /// Appends the last pending step to `steps`, with the earlier ones that join it.
  void take_last(StepFootprints& pending, std::vector<Step>& steps) const {
    Group group = alone(*pending.back());
    StepFootprints passed;
    for (const StepFootprint* step : pending | std::views::reverse | std::views::drop(1)) {
      std::optional<Group> larger =
          group.rows.empty() || step->conflicts(passed) ? std::nullopt : with(group, *step);
      if (larger) {
        group = std::move(*larger);
      } else {
        passed.push_back(step);
      }
    }
    if (group.members.size() == 1) {
      steps.push_back(*pending.back()->step);
    } else {
      const std::vector<Step> fused = chunking_.steps_of(without_needless_sums(group));
      steps.insert(steps.end(), fused.rbegin(), fused.rend());
    }
    pending.assign(passed.rbegin(), passed.rend());
  }

  /// Its rows are axes of what it writes; or, for a small sum, of the largest tensor that it reads.
  Group alone(const StepFootprint& step) const {
    if (!is_light(*step.step)) return {{&step}};
    TensorId tensor = *step.written.begin();
    if (is_small_sum(step)) {
      for (const auto& [read, loops] : step.loops) {
        if (estimate(program_.tensors[read]) > estimate(program_.tensors[tensor])) tensor = read;
      }
    }
    return Group::of(program_, step, tensor, program_.tensors[tensor].layout);
  }

  bool is_small_sum(const StepFootprint& step) const {
    return !step.summed.empty() && !scatters_sums(*step.step) &&
           std::ranges::all_of(step.written, [&](TensorId tensor) {
             return estimate(program_.tensors[tensor]) <= costs::kLargestCarriedSum;
           });
  }

  /// A chunk of a few columns of some tensor would waste its cache lines, or a member's lanes.
  bool is_unfit(const Group& group, const Row& row) const {
    for (std::size_t i = 0; i < group.members.size(); ++i) {
      const StepFootprint& member = *group.members[i];
      const Expr& variable = row.variables[i];
      if (variable == member.lanes || (!member.owns(variable) && !is_small_sum(member)))
        return true;
      for (const auto& [tensor, loops] : member.loops) {
        const std::vector<int>& layout = program_.tensors[tensor].layout;
        if (!layout.empty() && loops[layout.back()] == variable &&
            !is_subset(loops, group.variables_of(i)))
          return true;
      }
    }
    // All of a small sum is cut only with the rows that it runs across.
    return &row == &group.rows.back() && group.rows.size() > 1 && !group.is_summed(row) &&
           group.is_summed(group.rows.front());
  }

  /// How many elements of the largest tensor that the group cuts are likely to be in one row.
  double likely_row(const Group& group) const {
    double largest = 0;
    for (std::size_t i = 0; i < group.members.size(); ++i) {
      for (const auto& [tensor, loops] : group.members[i]->loops) {
        if (group.cuts(i, tensor)) largest = std::max(largest, estimate(program_.tensors[tensor]));
      }
    }
    for (const Row& row : group.rows) largest /= static_cast<double>(estimate(row.extent));
    return largest;
  }

  bool is_feasible(const Group& group) const {
    for (std::size_t i = 0; i < group.members.size(); ++i) {
      if (scatters_sums(*group.members[i]->step) && !chunking_.writes_runs(group, i)) return false;
    }
    return chunking_.is_feasible(group);
  }

  std::optional<Group> with(const Group& group, const StepFootprint& step) const {
    if (!is_light(*step.step)) return std::nullopt;
    Group larger = group.with(step);
    for (std::size_t axis = larger.rows.size(); axis-- > 0;) {
      if (is_unfit(larger, larger.rows[axis]))
        larger.rows.erase(larger.rows.begin() + static_cast<std::ptrdiff_t>(axis));
    }
    if (!is_feasible(larger)) return std::nullopt;
    // Longer rows may not stay in the cache, which loses what the group has gained so far.
    const bool loses_nothing =
        step.conflicts(group.members) &&
        (group.members.size() == 1 || larger.rows.size() == group.rows.size());
    if (!loses_nothing && likely_row(larger) > costs::kLongestFusedRow) return std::nullopt;
    return larger;
  }

  /// A sum is better kept in registers, if the other rows are short enough by themselves.
  Group without_needless_sums(const Group& group) const {
    Group owned = group;
    std::erase_if(owned.rows, [&](const Row& row) { return group.is_summed(row); });
    return is_feasible(owned) && likely_row(owned) <= costs::kLongestFusedRow ? owned : group;
  }

  const Program& program_;
  const Chunking& chunking_;
};

}  // namespace

std::vector<Step> fuse_steps(StoragePlanner& storage, NestPlanner& nests,
                             const std::set<TensorId>& large, std::vector<Step> steps) {
  steps = fuse_around_large(storage, nests, large, std::move(steps));
  const Chunking chunking(storage.stored(), storage.decisions(), nests.target().grains, steps);
  return Fusion(storage.stored(), chunking).run();
}

}  // namespace opwright
