#include "cpu/schedule/rows.h"

#include <algorithm>

#include "ir/traverse.h"

namespace opwright {
namespace {

/// A loop may be cut unless that would starve the vectors of a longer nest.
bool may_cut(const VectorNest& plan, const Expr& index, const Expr& size) {
  return plan.nest.spans(index, size) && (index != plan.axis || !plan.nest.has_reduction());
}

/// The loop of `step` along the axis on which a member has `variable`.
Expr counterpart(const StepFootprint& member, const Expr& variable, const StepFootprint& step) {
  for (const auto& [tensor, loops] : member.loops) {
    const auto ours = step.loops.find(tensor);
    const auto axis = std::ranges::find(loops, variable);
    if (ours != step.loops.end() && axis != loops.end() && ours->second[axis - loops.begin()])
      return ours->second[axis - loops.begin()];
  }
  return {};
}

/// Whether all that passes between two steps stays in the rows of these two loops.
bool agree(const StepFootprint& a, const Expr& of_a, const StepFootprint& b, const Expr& of_b) {
  return std::ranges::all_of(a.loops, [&](const auto& entry) {
    const auto& [tensor, loops] = entry;
    if (!b.loops.contains(tensor) || !(a.written.contains(tensor) || b.written.contains(tensor)))
      return true;
    const auto axis = std::ranges::find(loops, of_a);
    return axis != loops.end() && b.loops.at(tensor)[axis - loops.begin()] == of_b;
  });
}

bool owns(const StepFootprint& step, const Expr& variable) {
  return variable && std::ranges::all_of(step.written, [&](TensorId tensor) {
           return std::ranges::count(step.loops.at(tensor), variable) == 1;
         });
}

}  // namespace

StepFootprint::StepFootprint(const Program& program, const Storage& storage, const Step& whole)
    : step(&whole) {
  const auto* parallel = std::get_if<ParallelNest>(&whole);
  const auto* fill = std::get_if<Fill>(&whole);
  const auto touch = [&](TensorId tensor, const Exprs& index) {
    Exprs& known = loops.try_emplace(storage.home_of(tensor), index).first->second;
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (known[axis] != index[axis] ||
          (parallel != nullptr &&
           !may_cut(parallel->body, index[axis], program.tensors[tensor].shape[axis])))
        known[axis] = {};
    }
  };
  if (parallel != nullptr) {
    for (const Expr& access : accesses_of(program, parallel->body.nest))
      touch(access->tensor, access->args);
  } else if (fill != nullptr && tensors_read(program.tensors[fill->tensor].shape).empty()) {
    touch(fill->tensor, axis_variables(program.tensors[fill->tensor].shape.size()));
  }
  for (const auto& tensors : {tensors_written(whole), tensors_read(program, whole)}) {
    for (const TensorId tensor : tensors)
      loops.try_emplace(storage.home_of(tensor), program.tensors[tensor].shape.size());
  }
  for (const TensorId tensor : tensors_written(whole)) written.insert(storage.home_of(tensor));
}

bool StepFootprint::conflicts(const StepFootprint& other) const {
  const auto is_touched_by = [](const StepFootprint& by) {
    return [&by](TensorId tensor) { return by.loops.contains(tensor); };
  };
  return std::ranges::any_of(written, is_touched_by(other)) ||
         std::ranges::any_of(other.written, is_touched_by(*this));
}

Rows rows_of(const Program& program, const StepFootprint& step) {
  Rows rows{.variables = {{}}};
  if (step.written.empty()) return rows;
  const TensorId first = *step.written.begin();
  for (const int axis : program.tensors[first].layout) {
    const Expr& variable = step.loops.at(first)[axis];
    if (!owns(step, variable)) continue;
    rows.extents.push_back(program.tensors[first].shape[axis]);
    rows.variables[0].push_back(variable);
  }
  return rows;
}

Rows narrow_rows(const Rows& rows, std::span<const StepFootprint* const> members,
                 const StepFootprint& step) {
  Rows kept{.variables = std::vector<Exprs>(members.size() + 1)};
  for (std::size_t axis = 0; axis < rows.extents.size(); ++axis) {
    Expr ours;
    for (std::size_t i = 0; i < members.size() && !owns(step, ours); ++i)
      ours = counterpart(*members[i], rows.variables[i][axis], step);
    bool suits =
        !step.written.empty() && owns(step, ours) && !contains(kept.variables.back(), ours);
    for (std::size_t i = 0; i < members.size() && suits; ++i)
      suits = agree(*members[i], rows.variables[i][axis], step, ours);
    if (!suits) continue;
    kept.extents.push_back(rows.extents[axis]);
    for (std::size_t i = 0; i < members.size(); ++i)
      kept.variables[i].push_back(rows.variables[i][axis]);
    kept.variables.back().push_back(ours);
  }
  return kept;
}

}  // namespace opwright
