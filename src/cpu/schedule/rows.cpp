#include "cpu/schedule/rows.h"

#include <algorithm>

namespace opwright {
namespace {

/// The loop of `step` along the axis of `tensor` on which a member has `variable`.
Expr counterpart(const StepFootprint& member, const Expr& variable, const StepFootprint& step,
                 TensorId tensor) {
  const auto theirs = member.loops.find(tensor);
  if (theirs == member.loops.end()) return {};
  const auto axis = std::ranges::find(theirs->second, variable);
  return axis == theirs->second.end() ? Expr()
                                      : step.loops.at(tensor)[axis - theirs->second.begin()];
}

/// Whether all that passes between two steps stays in the rows of these two loops.
bool agree(const StepFootprint& a, const Expr& of_a, const StepFootprint& b, const Expr& of_b) {
  return std::ranges::all_of(b.loops, [&](const auto& entry) {
    const TensorId tensor = entry.first;
    if (a.added.contains(tensor) && b.added.contains(tensor) &&
        !contains(a.loops.at(tensor), of_a) && !contains(entry.second, of_b))
      return true;
    return !a.loops.contains(tensor) ||
           !(a.written.contains(tensor) || b.written.contains(tensor)) ||
           counterpart(a, of_a, b, tensor) == of_b;
  });
}

bool may_cut(const StepFootprint& step, const Expr& variable) {
  return variable && (step.owns(variable) || contains(step.summed, variable));
}

/// The loop of `step` along a row, or null.
Expr loop_along(const Group& group, const Row& row, const StepFootprint& step) {
  const auto suits = [&](const Expr& ours) {
    for (std::size_t i = 0; i < group.members.size(); ++i) {
      if (!agree(*group.members[i], row.variables[i], step, ours)) return false;
    }
    return true;
  };
  Exprs tried;
  for (std::size_t i = 0; i < group.members.size(); ++i) {
    for (const auto& [tensor, loops] : step.loops) {
      Expr ours = counterpart(*group.members[i], row.variables[i], step, tensor);
      if (!may_cut(step, ours) || contains(tried, ours)) continue;
      if (suits(ours)) return ours;
      tried.push_back(ours);
    }
  }
  return {};
}

/// Whether partial results of a nest's writes can be merged.
bool is_reduction(const Nest& nest) {
  return std::ranges::none_of(nest.writes, [](const Write& write) {
    return write.combine == Combine::Assign ||
           (write.combine == Combine::Add && write.value->type == DType::Bool) ||
           (write.start && write.start->op != Op::Constant);
  });
}

}  // namespace

StepFootprint::StepFootprint(const Program& program, const Storage& storage, const Step& whole)
    : step(&whole) {
  const auto touch = [&](TensorId tensor, const Exprs& index) {
    if (storage.tiles.contains(tensor)) return;
    Exprs& known = loops.try_emplace(storage.home_of(tensor), index).first->second;
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (known[axis] != index[axis]) known[axis] = {};
    }
  };
  for (const VectorNest* plan : nests_of(whole)) {
    for (const Expr& access : accesses_of(program, plan->nest)) {
      Exprs index = access->args;
      for (std::size_t axis = 0; axis < index.size(); ++axis) {
        if (!plan->nest.spans(index[axis], program.tensors[access->tensor].shape[axis]))
          index[axis] = {};
      }
      touch(access->tensor, index);
    }
  }
  const auto has_fixed_shape = [&](TensorId tensor) {
    return !is_sized_by_data(program.tensors[tensor]);
  };
  match(
      whole,
      [&](const Fill& fill) {
        touch(fill.tensor, axis_variables(program.tensors[fill.tensor].shape.size()));
      },
      [&](const Sort& sort) {
        Exprs index = axis_variables(program.tensors[sort.keys].shape.size());
        index.back() = {};
        for (const TensorId tensor : {sort.keys, sort.result}) touch(tensor, index);
      },
      [&](const ParallelNest& parallel) {
        const Nest& nest = parallel.body.nest;
        if (is_reduction(nest)) summed = variables_of(nest.loops);
        const auto adds = [](const Write& write) {
          return !write.start && write.combine == Combine::Add;
        };
        if (std::ranges::all_of(nest.writes, adds)) {
          for (const TensorId tensor : nest.targets()) added.insert(storage.home_of(tensor));
          for (const TensorId tensor : tensors_read(program, whole))
            added.erase(storage.home_of(tensor));
        }
        if (nest.has_reduction()) lanes = parallel.body.axis;
      },
      [&](const TiledProduct& product) {
        if (is_reduction(product.epilogue.nest)) summed = variables_of(product.inner);
      },
      [](const OneOf<Extern, RunCheck, Chunked, Sequential, Recurrence> auto&) {});
  for (const auto& tensors : {tensors_written(whole), tensors_read(program, whole)}) {
    for (const TensorId tensor : tensors)
      loops.try_emplace(storage.home_of(tensor), program.tensors[tensor].shape.size());
  }
  for (const TensorId tensor : tensors_written(whole)) written.insert(storage.home_of(tensor));
  if (!std::ranges::all_of(written, has_fixed_shape)) summed.clear();
  // A loop along a diagonal neither has rows of its own nor runs across them.
  std::erase_if(summed, [&](const Expr& variable) {
    return std::ranges::any_of(written, [&](TensorId tensor) {
      return std::ranges::count(loops.at(tensor), variable) > 1;
    });
  });
}

bool StepFootprint::conflicts(const StepFootprint& other) const {
  const auto is_touched_by = [](const StepFootprint& by) {
    return [&by](TensorId tensor) { return by.loops.contains(tensor); };
  };
  return (std::holds_alternative<RunCheck>(*step) &&
          std::holds_alternative<RunCheck>(*other.step)) ||
         std::ranges::any_of(written, is_touched_by(other)) ||
         std::ranges::any_of(other.written, is_touched_by(*this));
}

bool StepFootprint::conflicts(const StepFootprints& others) const {
  return std::ranges::any_of(others, [&](const StepFootprint* other) { return conflicts(*other); });
}

bool StepFootprint::owns(const Expr& variable) const {
  return !written.empty() && std::ranges::all_of(written, [&](TensorId tensor) {
    return std::ranges::count(loops.at(tensor), variable) == 1;
  });
}

Group Group::of(const Program& program, const StepFootprint& step, TensorId tensor,
                const std::vector<int>& axes) {
  Group group{{&step}};
  for (const int axis : axes) {
    const Expr& variable = step.loops.at(tensor)[axis];
    if (may_cut(step, variable) && !program.tensors[tensor].shape[axis]->reads_memory &&
        !contains(group.variables_of(0), variable))
      group.rows.push_back({program.tensors[tensor].shape[axis], {variable}});
  }
  return group;
}

Group Group::with(const StepFootprint& step) const {
  Group larger{members};
  larger.members.push_back(&step);
  for (Row row : rows) {
    const Expr ours = loop_along(*this, row, step);
    if (!ours || contains(larger.variables_of(members.size()), ours)) continue;
    row.variables.push_back(ours);
    larger.rows.push_back(std::move(row));
  }
  return larger;
}

Exprs Group::variables_of(std::size_t member) const {
  Exprs variables;
  for (const Row& row : rows) variables.push_back(row.variables[member]);
  return variables;
}

std::vector<int> Group::axes_of(std::size_t member, TensorId tensor) const {
  const Exprs& loops = members[member]->loops.at(tensor);
  std::vector<int> axes;
  for (const Row& row : rows) {
    const Expr& variable = row.variables[member];
    axes.push_back(std::ranges::count(loops, variable) == 1
                       ? static_cast<int>(index_of(loops, variable))
                       : Chunked::kSummed);
  }
  return axes;
}

bool Group::is_summed(const Row& row) const {
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (!members[i]->owns(row.variables[i])) return true;
  }
  return false;
}

}  // namespace opwright
