#pragma once

#include <optional>
#include <span>

#include "analysis/facts.h"
#include "ir/traverse.h"

namespace opwright {

/// Whether a loop's bounds use none of the loops' variables.
bool is_rectangular(const Loop& loop, const Loops& loops);
/// Whether some loop's bounds use `variable`.
bool bounds_use(const Loops& loops, const Expr& variable);
/// Whether bounds use symbols alone.
bool is_static(const Loop& loop, const Loops& loops);
bool are_static(const Loops& some, const Loops& loops);
/// Whether it is static, and proved to run.
bool always_runs(const Facts& facts, const Loop& loop, const Loops& loops);

/// The variables whose values follow from which element one of `indices` names. Iterations that
/// differ in one of them never touch the same element. `facts` hold within `loops`.
Exprs determined_variables(const Facts& facts, const Loops& loops, std::span<const Exprs> indices);
/// Those that follow from the element that a stage updates.
Exprs determined_variables(const Facts& facts, const Compute& stage);

/// Whether the stage's one update names each element of the result for exactly one value of the
/// variables that its index uses. Such a stage is a gather: a reduction for each element.
bool is_gather(const Program& program, const Compute& stage);

/// Whether no two iterations or updates of a stage touch the same element.
bool is_collision_free(const Program& program, const Compute& stage);

/// Each loop's variable in terms of the stage's axes, if each is alone on an axis of `index`, with
/// a step of one.
std::optional<Substitution> invert_index(const Compute& stage, const Exprs& index);

/// Whether an iteration makes `update`, to the element at the stage's axes.
Expr reaches_axes(const Compute& stage, const Update& update);

/// Those of `loops` whose variables `e` uses.
Loops loops_used(const Loops& loops, const Expr& e);

/// A pointwise stage's axes as loops.
Loops axis_loops(const Program& program, const Compute& stage);

/// The distinct loads under `roots`.
Exprs loads_in(const Exprs& roots);
/// The distinct reductions, inner ones first.
Exprs reductions_in(const Exprs& roots);

/// What it costs to evaluate `e` once, in additions. A reduction's body counts many times.
int cost_of(const Expr& e);

}  // namespace opwright
