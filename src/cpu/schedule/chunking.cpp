#include "cpu/schedule/chunking.h"

#include <algorithm>

#include "cpu/schedule/layouts.h"
#include "cpu/schedule/nest_planner.h"

namespace opwright {
namespace {

/// Lets a step add to what `tensor` holds in memory, and appends the fill that starts it.
void start_in_memory(Step& step, TensorId tensor, std::vector<Step>& fills) {
  const std::vector<Nest*> nests = writing_nests(step);
  for (const Write& write : nests[0]->writes) {
    if (write.tensor == tensor && write.start) fills.emplace_back(Fill{tensor, write.start});
  }
  for (Nest* nest : nests) {
    for (Write& write : nest->writes) {
      if (write.tensor == tensor) write.start = {};
    }
  }
  if (auto* product = std::get_if<TiledProduct>(&step)) product->accumulates_in_place = false;
}

}  // namespace

std::vector<Nest*> writing_nests(Step& step) {
  if (auto* parallel = std::get_if<ParallelNest>(&step)) return {&parallel->body.nest};
  auto* product = std::get_if<TiledProduct>(&step);
  if (product == nullptr) return {};
  if (product->fallback) return {&product->epilogue.nest, &product->fallback->nest};
  return {&product->epilogue.nest};
}

Chunking::Chunking(const Program& program, const Storage& storage, const costs::Grains& grains,
                   const std::vector<Step>& steps)
    : program_(program), storage_(storage), grains_(grains) {
  for (const Step& step : steps) footprints_.emplace_back(program, storage, step);
}

StepFootprints Chunking::all() const {
  return mapped(footprints_, [](const StepFootprint& step) { return &step; });
}

bool Chunking::is_transient(const Group& group, std::size_t member, TensorId home) const {
  return !program_.is_result(home) && group.cuts(member, home) &&
         std::ranges::all_of(footprints_, [&](const StepFootprint& step) {
           return !step.loops.contains(home) || contains(group.members, &step);
         });
}

bool Chunking::writes_runs(const Group& group, std::size_t member) const {
  return std::ranges::all_of(group.members[member]->written, [&](TensorId home) {
    return leads(Chunked::Produced{group.axes_of(member, home)}.own_axes(),
                 program_.tensors[home]) ||
           is_transient(group, member, home);
  });
}

bool Chunking::is_feasible(const Group& group) const {
  for (std::size_t i = 0; i < group.members.size(); ++i) {
    const Step& step = *group.members[i]->step;
    if (std::holds_alternative<Fill>(step) && !writes_runs(group, i)) return false;
    const auto* sort = std::get_if<Sort>(&step);
    if (sort != nullptr &&
        !leads(group.axes_of(i, storage_.home_of(sort->keys)), program_.tensors[sort->keys]))
      return false;
  }
  return !group.rows.empty();
}

std::vector<Step> Chunking::steps_of(const Group& group) const {
  std::vector order = iota<std::size_t>(group.members.size());
  std::ranges::sort(order, {}, [&](std::size_t i) { return group.members[i]; });

  std::vector<Step> steps;
  Chunked chunked;
  for (const Row& row : group.rows) chunked.extents.push_back(row.extent);
  for (const std::size_t i : order) {
    const StepFootprint& member = *group.members[i];
    Step& step = chunked.steps.emplace_back(*member.step);
    const Exprs& variables = chunked.variables.emplace_back(group.variables_of(i));
    if (!writes_runs(group, i)) forbid_privatising(step);
    const auto* product = std::get_if<TiledProduct>(&step);
    if (product != nullptr ? !contains(variables_of(product->batch), variables.back())
                           : contains(variables, member.lanes))
      chunked.fewest_rows = grains_.fewest_rows;
    for (const auto& [tensor, loops] : member.loops) {
      if (group.cuts(i, tensor)) chunked.streamed.insert(tensor);
    }
    for (const TensorId tensor : tensors_written(step)) {
      const TensorId home = storage_.home_of(tensor);
      chunked.produced[tensor] = {group.axes_of(i, home), is_transient(group, i, home)};
      // The nest's other results start in their chunk: a transient has no memory before it.
      if (contains(chunked.produced[tensor].axes, Chunked::kSummed))
        start_in_memory(step, tensor, steps);
    }
  }
  steps.emplace_back(std::move(chunked));
  return steps;
}

}  // namespace opwright
