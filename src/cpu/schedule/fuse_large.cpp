#include "cpu/schedule/fuse_large.h"

#include <algorithm>

#include "analysis/estimate.h"
#include "analysis/growth.h"
#include "analysis/variables.h"
#include "cpu/schedule/chunking.h"

namespace opwright {
namespace {

/// A sum over a large temporary that starts from another such sum would have to wait for all the
/// chunks of that. So it starts from zero, and a step of its own adds the start afterwards.
std::vector<Step> with_late_starts(StoragePlanner& storage, NestPlanner& nests,
                                   const std::set<TensorId>& large, std::vector<Step> steps) {
  const auto is_large = [&](TensorId tensor) { return large.contains(tensor); };
  std::vector<Step> all;
  for (Step& each : steps) {
    const bool reduces_large =
        std::ranges::any_of(tensors_read(storage.stored(), each), is_large) &&
        std::ranges::none_of(tensors_written(each), is_large);
    const std::vector<Nest*> writers = writing_nests(all.emplace_back(std::move(each)));
    if (!reduces_large || writers.empty()) continue;
    std::vector<Nest> late;
    for (std::size_t i = 0; i < writers[0]->writes.size(); ++i) {
      const Write write = writers[0]->writes[i];
      if (!write.start || write.start->op == Op::Constant || write.combine != Combine::Add ||
          !is_float(write.start->type))
        continue;
      const Loops& loops = writers[0]->loops;
      late.push_back({loops_of(loops, variables_in(loops, write.index)),
                      {{write.tensor, write.index, write.start, boolean(true), Combine::Add}},
                      writers[0]->span});
      for (Nest* nest : writers) nest->writes[i].start = number(write.start->type, 0);
    }
    for (const Nest& nest : late) all.emplace_back(nests.plan(nest, 0));
  }
  return all;
}

class LargeFusion {
 public:
  LargeFusion(const Program& program, const Chunking& chunking)
      : program_(program), chunking_(chunking) {
    for (const StepFootprint* step : chunking.all()) units_.push_back({{step}});
  }

  /// Joins the units that touch `tensor`, if that can be done.
  void join_around(TensorId tensor) {
    std::vector<bool> is_joined;
    for (const Group& unit : units_) {
      is_joined.push_back(std::ranges::any_of(
          unit.members, [&](const StepFootprint* step) { return step->loops.contains(tensor); }));
    }
    if (std::ranges::count(is_joined, true) < 2) return;
    const std::vector<bool> follows = reached(is_joined, false);
    const std::vector<bool> precedes = reached(is_joined, true);
    StepFootprints members;
    for (std::size_t i = 0; i < units_.size(); ++i) {
      is_joined[i] = follows[i] && precedes[i];
      if (is_joined[i]) append(members, units_[i].members);
    }
    // A group keeps the rows of the larger tensor that it was made for.
    std::size_t fewest_rows = 0;
    for (std::size_t i = 0; i < units_.size(); ++i) {
      if (!is_joined[i] || units_[i].rows.size() <= fewest_rows) continue;
      fewest_rows = units_[i].rows.size();
      tensor = seeds_.at(units_[i].members[0]);
    }
    Group group = group_of(std::move(members), tensor);
    if (group.rows.size() < fewest_rows || !chunking_.is_feasible(group)) return;
    seeds_[group.members[0]] = tensor;

    const std::size_t end =
        is_joined.rend() - std::find(is_joined.rbegin(), is_joined.rend(), true);
    std::vector<Group> before;
    std::vector<Group> after;
    for (std::size_t i = 0; i < units_.size(); ++i) {
      if (!is_joined[i]) (i < end && !follows[i] ? before : after).push_back(std::move(units_[i]));
    }
    units_ = std::move(before);
    units_.push_back(std::move(group));
    std::ranges::move(after, std::back_inserter(units_));
  }

  std::vector<Step> steps() const {
    std::vector<Step> steps;
    for (const Group& unit : units_) {
      if (unit.members.size() == 1) {
        steps.push_back(*unit.members[0]->step);
      } else {
        std::ranges::move(chunking_.steps_of(unit), std::back_inserter(steps));
      }
    }
    return steps;
  }

 private:
  /// The marked units, and those that must come after them, or before.
  std::vector<bool> reached(std::vector<bool> marks, bool is_backward) const {
    StepFootprints seen;
    for (std::size_t n = 0; n < units_.size(); ++n) {
      const std::size_t i = is_backward ? units_.size() - 1 - n : n;
      const StepFootprints& members = units_[i].members;
      marks[i] = marks[i] || std::ranges::any_of(members, [&](const StepFootprint* step) {
                   return step->conflicts(seen);
                 });
      if (marks[i]) append(seen, members);
    }
    return marks;
  }

  Group group_of(StepFootprints pending, TensorId tensor) const {
    const auto first = std::ranges::find_if(
        pending, [&](const StepFootprint* step) { return step->loops.contains(tensor); });
    const Tensor& large = program_.tensors[tensor];
    Group group = Group::of(program_, **first, tensor, iota<int>(large.shape.size()));
    const Exprs loops = (*first)->loops.at(tensor);
    pending.erase(first);
    // A step finds its loops through a tensor that it shares with a member.
    while (!pending.empty() && !group.rows.empty()) {
      const auto next = std::ranges::find_if(
          pending, [&](const StepFootprint* step) { return step->conflicts(group.members); });
      if (next == pending.end()) return {};
      group = group.with(**next);
      pending.erase(next);
    }

    // It is cut only until what is left of it is a row of ordinary size.
    Exprs left = large.shape;
    std::size_t kept = 0;
    for (const Row& row : group.rows) {
      const auto axis = index_of(loops, row.variables[0]);
      const bool is_long =
          outgrows(program_, left) ||
          (estimate_elements(left) > costs::kChunkRowElements && !as_integer(row.extent));
      if ((kept > 0 && !is_long) || (axis > 0 && axis + 1 == std::ssize(loops))) break;
      left[axis] = 1;
      ++kept;
    }
    group.rows.resize(kept);
    return group;
  }

  const Program& program_;
  const Chunking& chunking_;
  /// Lone steps and groups, in an order in which they can run.
  std::vector<Group> units_;
  /// By a group's first member, the tensor whose axes its rows are.
  std::map<const StepFootprint*, TensorId> seeds_;
};

}  // namespace

std::vector<Step> fuse_around_large(StoragePlanner& storage, NestPlanner& nests,
                                    const std::set<TensorId>& large, std::vector<Step> steps) {
  if (large.empty()) return steps;
  steps = with_late_starts(storage, nests, large, std::move(steps));
  const Chunking chunking(storage.stored(), storage.decisions(), nests.target().grains, steps);
  LargeFusion fusion(storage.stored(), chunking);
  // The largest first, as joining around one may rule out another.
  std::vector<std::pair<double, TensorId>> order;
  for (const TensorId tensor : large)
    order.emplace_back(-estimate(storage.stored().tensors[tensor]), tensor);
  std::ranges::sort(order);
  for (const auto& [size, tensor] : order) fusion.join_around(storage.decisions().home_of(tensor));
  return fusion.steps();
}

}  // namespace opwright
