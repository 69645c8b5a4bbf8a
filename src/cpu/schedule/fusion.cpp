#include "cpu/schedule/fusion.h"

#include <algorithm>
#include <ranges>

#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "cpu/schedule/layouts.h"
#include "cpu/schedule/rows.h"

namespace opwright {
namespace {

using StepFootprints = std::vector<const StepFootprint*>;

/// Steps that are being joined, from the last to the first.
struct Group {
  StepFootprints members;
  Rows rows;
};

/// Whether the step cannot do without taking a chunk of its result as one run of memory: to fill
/// it, or to keep a scattered sum accurate with partial results.
bool needs_runs(const Step& step) {
  const auto* parallel = std::get_if<ParallelNest>(&step);
  if (parallel == nullptr) return true;
  return !parallel->reduction_loops.empty() &&
         std::ranges::any_of(parallel->body.nest.writes,
                             [](const Write& w) { return !w.start && w.combine == Combine::Add; });
}

bool conflicts(const StepFootprint& step, const StepFootprints& others) {
  return std::ranges::any_of(others,
                             [&](const StepFootprint* other) { return step.conflicts(*other); });
}

class Fusion {
 public:
  Fusion(const Program& program, const Storage& storage, const std::vector<Step>& steps)
      : program_(program), storage_(storage) {
    for (const Step& step : steps) footprints_.emplace_back(program, storage, step);
  }

  std::vector<Step> run() {
    StepFootprints pending;
    for (const StepFootprint& step : footprints_) pending.push_back(&step);
    std::vector<Step> steps;
    while (!pending.empty()) take_last(pending, steps);
    std::ranges::reverse(steps);
    return steps;
  }

 private:
  /// Appends the last pending step to `steps`, with the earlier ones that join it.
  void take_last(StepFootprints& pending, std::vector<Step>& steps) const {
    Group group{{pending.back()}, rows_of(program_, *pending.back())};
    StepFootprints passed;
    for (const StepFootprint* step : pending | std::views::reverse | std::views::drop(1)) {
      std::optional<Group> larger = conflicts(*step, passed) ? std::nullopt : with(group, *step);
      if (larger) {
        group = std::move(*larger);
      } else {
        passed.push_back(step);
      }
    }
    steps.push_back(group.members.size() == 1 ? *pending.back()->step : Step(chunked(group)));
    pending.assign(passed.rbegin(), passed.rend());
  }

  /// The tensor's axis for each of the group's rows; or none, unless it has them all.
  static std::vector<int> axes_of(const Group& group, std::size_t member, TensorId tensor) {
    const Exprs& loops = group.members[member]->loops.at(tensor);
    const Exprs& variables = group.rows.variables[member];
    if (!is_subset(variables, loops)) return {};
    const std::vector<std::int64_t> axes = positions_of(variables, loops);
    return {axes.begin(), axes.end()};
  }

  bool writes_runs(const Group& group, std::size_t member) const {
    return std::ranges::all_of(group.members[member]->written, [&](TensorId tensor) {
      return leads(axes_of(group, member, tensor), program_.tensors[tensor]);
    });
  }

  /// A chunk of a few columns of some tensor would waste its cache lines.
  void drop_columns(Group& group) const {
    for (std::size_t axis = group.rows.extents.size(); axis-- > 0;) {
      bool is_column = false;
      for (std::size_t i = 0; i < group.members.size(); ++i) {
        const Exprs& variables = group.rows.variables[i];
        for (const auto& [tensor, loops] : group.members[i]->loops) {
          const std::vector<int>& layout = program_.tensors[tensor].layout;
          is_column |= !layout.empty() && loops[layout.back()] == variables[axis] &&
                       !is_subset(loops, variables);
        }
      }
      if (!is_column) continue;
      const auto place = static_cast<std::ptrdiff_t>(axis);
      group.rows.extents.erase(group.rows.extents.begin() + place);
      for (Exprs& variables : group.rows.variables) variables.erase(variables.begin() + place);
    }
  }

  /// How many elements of the largest tensor that the group cuts are likely to be in one row.
  double likely_row(const Group& group) const {
    double largest = 0;
    for (std::size_t i = 0; i < group.members.size(); ++i) {
      for (const auto& [tensor, loops] : group.members[i]->loops) {
        if (!axes_of(group, i, tensor).empty())
          largest = std::max(largest, estimate(program_.tensors[tensor]));
      }
    }
    for (const Expr& extent : group.rows.extents) largest /= static_cast<double>(estimate(extent));
    return largest;
  }

  std::optional<Group> with(const Group& group, const StepFootprint& step) const {
    Group larger{group.members, narrow_rows(group.rows, group.members, step)};
    larger.members.push_back(&step);
    drop_columns(larger);
    if (larger.rows.extents.empty()) return std::nullopt;
    for (std::size_t i = 0; i < larger.members.size(); ++i) {
      if (needs_runs(*larger.members[i]->step) && !writes_runs(larger, i)) return std::nullopt;
    }
    // Longer rows may not stay in the cache, which loses what the group has gained so far.
    const bool loses_nothing =
        conflicts(step, group.members) &&
        (group.members.size() == 1 || larger.rows.extents.size() == group.rows.extents.size());
    if (!loses_nothing && likely_row(larger) > costs::kLongestFusedRow) return std::nullopt;
    return larger;
  }

  bool is_transient(const Group& group, TensorId tensor) const {
    return !program_.is_result(tensor) &&
           std::ranges::all_of(footprints_, [&](const StepFootprint& step) {
             return !step.loops.contains(tensor) || std::ranges::count(group.members, &step) != 0;
           });
  }

  Chunked chunked(const Group& group) const {
    Chunked chunked{.extents = group.rows.extents, .is_independent = true};
    for (std::size_t i = group.members.size(); i-- > 0;) {
      const StepFootprint& member = *group.members[i];
      Step& step = chunked.steps.emplace_back(*member.step);
      chunked.variables.push_back(group.rows.variables[i]);
      auto* parallel = std::get_if<ParallelNest>(&step);
      if (parallel != nullptr && !writes_runs(group, i)) parallel->reduction_loops.clear();
      for (const auto& [tensor, loops] : member.loops) {
        if (!axes_of(group, i, tensor).empty()) chunked.streamed.insert(tensor);
      }
      for (const TensorId tensor : tensors_written(step)) {
        const TensorId home = storage_.home_of(tensor);
        chunked.produced[tensor] = {axes_of(group, i, home), is_transient(group, home)};
      }
    }
    return chunked;
  }

  const Program& program_;
  const Storage& storage_;
  std::vector<StepFootprint> footprints_;
};

}  // namespace

std::vector<Step> fuse_steps(const Program& program, const Storage& storage,
                             const std::vector<Step>& steps) {
  return Fusion(program, storage, steps).run();
}

}  // namespace opwright
