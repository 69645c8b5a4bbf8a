#include "analysis/access.h"

#include <algorithm>

#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// One axis of several indices that differ there by constants alone.
struct AxisIndex {
  Expr index;
  std::int64_t spread = 0;
};

std::optional<AxisIndex> common_index(std::span<const Exprs> indices, std::size_t axis) {
  std::int64_t low = 0;
  std::int64_t high = 0;
  for (const Exprs& index : indices) {
    const auto shift = Polynomial::of(index[axis] - indices[0][axis]).as_constant();
    if (!shift || *shift != static_cast<std::int32_t>(*shift)) return std::nullopt;
    low = std::min(low, *shift);
    high = std::max(high, *shift);
  }
  return AxisIndex{indices[0][axis], high - low};
}

/// A variable of `open` that is the leading digit of the index: one step of it moves the index
/// further than all the other open variables can.
Expr leading_digit(const Facts& facts, const AxisIndex& axis, const Loops& open) {
  const Exprs unknown = variables_of(open);
  std::vector<std::pair<const Loop*, Expr>> steps;
  for (const Loop& loop : open) {
    if (!uses(axis.index, loop.variable)) continue;
    const std::optional<Affine> affine = as_affine(axis.index, loop.variable);
    if (!affine || uses_any(affine->slope, unknown)) return {};
    const bool rises = facts.proves(le(0, affine->slope));
    if (!rises && !facts.proves(le(affine->slope, 0))) return {};
    steps.emplace_back(&loop, rises ? affine->slope : -affine->slope);
  }
  for (const auto& [candidate, step] : steps) {
    Expr reach = axis.spread;
    for (const auto& [other, other_step] : steps) {
      if (other != candidate) reach = reach + other_step * (other->extent() - 1);
    }
    const bool bounded = std::ranges::all_of(steps, [&, leading = candidate](const auto& other) {
      return other.first == leading || is_rectangular(*other.first, open);
    });
    if (bounded && facts.proves(lt(reach, step))) return candidate->variable;
  }
  return {};
}

}  // namespace

bool is_rectangular(const Loop& loop, const Loops& loops) {
  return std::ranges::none_of(loops, [&](const Loop& other) {
    return uses(loop.begin, other.variable) || uses(loop.end, other.variable);
  });
}

bool bounds_use(const Loops& loops, const Expr& variable) {
  return std::ranges::any_of(loops, [&](const Loop& loop) {
    return uses(loop.begin, variable) || uses(loop.end, variable);
  });
}

bool is_static(const Loop& loop, const Loops& loops) {
  return is_rectangular(loop, loops) && !loop.begin->reads_memory && !loop.end->reads_memory;
}

bool are_static(const Loops& some, const Loops& loops) {
  return std::ranges::all_of(some, [&](const Loop& loop) { return is_static(loop, loops); });
}

bool always_runs(const Facts& facts, const Loop& loop, const Loops& loops) {
  return is_static(loop, loops) && facts.proves(lt(loop.begin, loop.end));
}

Exprs determined_variables(const Facts& facts, const Loops& loops, std::span<const Exprs> indices) {
  std::vector<AxisIndex> axes;
  for (std::size_t axis = 0; axis < indices[0].size(); ++axis) {
    if (const auto common = common_index(indices, axis)) axes.push_back(*common);
  }
  Exprs determined;
  Loops open = loops;
  for (bool progress = true; progress;) {
    progress = false;
    for (const AxisIndex& axis : axes) {
      const Expr digit = leading_digit(facts, axis, open);
      if (!digit) continue;
      determined.push_back(digit);
      std::erase_if(open, [&](const Loop& loop) { return loop.variable == digit; });
      progress = true;
    }
  }
  return determined;
}

Exprs determined_variables(const Facts& facts, const Compute& stage) {
  const std::vector indices = mapped(stage.updates, &Update::index);
  return determined_variables(facts, stage.loops, indices);
}

bool is_gather(const Program& program, const Compute& stage) {
  if (stage.updates.size() != 1) return false;
  const Facts facts = Facts(program).within(stage.loops);
  const Exprs determined = determined_variables(facts, stage);
  const Exprs& index = stage.updates[0].index;
  const Exprs& shape = program.tensors[stage.result].shape;
  // Distinct points go to distinct elements, so there need only be enough of them.
  Exprs counted;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    Expr points = 1;
    // Two negative extents would multiply to points that do not exist.
    int may_be_negative = 0;
    for (const Loop& loop : loops_used(stage.loops, index[axis])) {
      if (!contains(determined, loop.variable) || contains(counted, loop.variable) ||
          !is_rectangular(loop, stage.loops)) {
        return false;
      }
      if (!Facts(program).proves(le(0, loop.extent())) && ++may_be_negative > 1) return false;
      counted.push_back(loop.variable);
      points = points * loop.extent();
    }
    if (!Facts(program).proves_equal(points, shape[axis])) return false;
    if (!facts.proves(inside(index[axis], shape[axis]))) return false;
  }
  return true;
}

bool is_collision_free(const Program& program, const Compute& stage) {
  const Facts facts = Facts(program).within(stage.loops);
  if (determined_variables(facts, stage).size() != stage.loops.size()) return false;
  for (std::size_t a = 0; a < stage.updates.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      const Update& first = stage.updates[a];
      const Update& second = stage.updates[b];
      Expr apart = ~(first.guard & second.guard);
      for (std::size_t axis = 0; axis < first.index.size(); ++axis) {
        apart = apart | ne(first.index[axis], second.index[axis]);
      }
      if (!facts.proves(apart)) return false;
    }
  }
  return true;
}

std::optional<Substitution> invert_index(const Compute& stage, const Exprs& index) {
  const Exprs variables = variables_of(stage.loops);
  Substitution inverse;
  for (const Expr& variable : variables) {
    const auto axis = std::ranges::find_if(index, [&](const Expr& e) { return uses(e, variable); });
    if (axis == index.end()) return std::nullopt;
    const std::optional<Affine> line = as_affine(*axis, variable);
    if (!line || (line->slope != 1 && line->slope != -1) || uses_any(line->offset, variables))
      return std::nullopt;
    inverse.add(variable, (stage.axes[axis - index.begin()] - line->offset) * line->slope);
  }
  return inverse;
}

Expr reaches_axes(const Compute& stage, const Update& update) {
  Expr reached = update.guard;
  for (const Loop& loop : stage.loops)
    reached = reached & le(loop.begin, loop.variable) & lt(loop.variable, loop.end);
  for (std::size_t axis = 0; axis < stage.axes.size(); ++axis)
    reached = reached & eq(update.index[axis], stage.axes[axis]);
  return reached;
}

Loops loops_used(const Loops& loops, const Expr& e) {
  return filtered(loops, [&](const Loop& loop) { return uses(e, loop.variable); });
}

Loops axis_loops(const Program& program, const Compute& stage) {
  Loops loops;
  const Exprs& shape = program.tensors[stage.result].shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    loops.push_back({stage.axes[axis], 0, shape[axis], stage.span});
  }
  return loops;
}

Exprs loads_in(const Exprs& roots) {
  return filtered(nodes_of(roots, reads_memory), [](const Expr& e) { return e->op == Op::Load; });
}

Exprs reductions_in(const Exprs& roots) {
  return filtered(nodes_of(roots, has_reduce), [](const Expr& e) { return e->op == Op::Reduce; });
}

int cost_of(const Expr& e) {
  constexpr int kReduction = 100;
  int cost = 0;
  for (const Expr& node :
       nodes_of(e, [](const Expr& e) { return e->reads_memory || is_float(e->type); })) {
    if (node->op == Op::Reduce) cost += kReduction;
    if (node->op == Op::Load || node->op == Op::Cast) cost += 1;
    if (node->op >= Op::Select) cost += operation_of(node->op).cost;
  }
  return cost;
}

}  // namespace opwright
