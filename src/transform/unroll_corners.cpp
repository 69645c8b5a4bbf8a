#include "transform/unroll_corners.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr std::int64_t kMostCornersOfAnAxis = 4;
/// This bounds the time to compile.
constexpr std::size_t kMostAccesses = 32;

bool is_from_data(const Expr& e) {
  return e->reads_memory ||
         std::ranges::any_of(nodes_of(e), [](const Expr& n) { return is_float(n->type); });
}

/// The loop's extent, if it is short and steps from a place that comes from data; or else 0.
std::int64_t corners_of(const Loop& loop, Exprs accesses) {
  const std::int64_t extent = as_integer(loop.extent()).value_or(0);
  std::erase_if(accesses, [&](const Expr& access) { return !uses(access, loop.variable); });
  if (extent < 2 || extent > kMostCornersOfAnAxis || accesses.size() * extent > kMostAccesses)
    return 0;
  for (const Expr& access : accesses) {
    for (const Expr& index : access->args) {
      const std::optional<Affine> line = as_affine(index, loop.variable);
      if (line && line->slope == 1 && is_from_data(line->offset)) return extent;
    }
  }
  return 0;
}

bool unroll_loop(const Program& program, Compute& stage, std::size_t position) {
  const Loop loop = stage.loops[position];
  Exprs accesses = loads_in(expressions_of(stage));
  for (const Update& update : stage.updates)
    accesses.push_back(program.load(stage.result, update.index));
  const std::int64_t extent = corners_of(loop, accesses);
  if (extent == 0 || bounds_use(stage.loops, loop.variable)) return false;
  std::vector<Update> updates;
  for (std::int64_t corner = 0; corner < extent; ++corner) {
    const Expr value = loop.begin + corner;
    Substitution at(loop.variable, value);
    for (const Update& update : stage.updates) {
      Update next{at(update.index), at(update.value), at(update.guard)};
      if (!updates.empty() && updates.back().index == next.index &&
          updates.back().guard == next.guard) {
        updates.back().value = updates.back().value + next.value;
      } else {
        updates.push_back(std::move(next));
      }
    }
  }
  stage.updates = std::move(updates);
  stage.loops.erase(stage.loops.begin() + static_cast<std::ptrdiff_t>(position));
  return true;
}

}  // namespace

Program unroll_corners(Program program) {
  bool changed = false;
  Rewriter unroll([&](const Expr& e) {
    if (e->op != Op::Reduce || e->reduction != Reduction::Sum) return e;
    const std::int64_t extent = corners_of({e[0], e[1], e[2]}, loads_in({e[4]}));
    changed |= extent > 0;
    return extent > 0 ? unrolled(e, extent) : e;
  });
  for (Compute& stage : computes_of(program)) {
    stage = map_expressions(std::move(stage), std::ref(unroll));
    if (stage.combine != Combine::Add || !is_float(stage.init->type)) continue;
    for (std::size_t i = stage.loops.size(); i-- > 0;) changed |= unroll_loop(program, stage, i);
  }
  return changed ? simplify(std::move(program)) : program;
}

}  // namespace opwright
