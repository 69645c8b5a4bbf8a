#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/expr.h"
#include "support/match.h"
#include "support/source.h"

namespace opwright {

/// `for variable in range(begin, end)`. The bounds may use outer variables and loads.
struct Loop {
  Expr variable;
  Expr begin;
  Expr end;
  Span span;

  Expr extent() const { return end - begin; }
};

using Loops = std::vector<Loop>;

/// How an update meets the element that is there. At a tie, Max and Min keep the earlier value.
enum class Combine : std::uint8_t { Assign, Add, Max, Min };

/// `if guard: result[index] (combine)= value`. An update outside the result is dropped, just as a
/// load outside a tensor gives zero: each is the other's adjoint.
struct Update {
  Exprs index;
  Expr value;
  Expr guard = boolean(true);
};

/// A tensor that is defined by expressions:
///
///     result[axes...] = init
///     for loops: for each update: if guard: result[index...] (combine)= value
///
/// It never reads its own result. With no updates it is *pointwise*. `init` and the values have the
/// result's widened type; a result of a 16-bit float dtype is pointwise.
struct Compute {
  TensorId result = -1;
  Exprs axes;
  Expr init;
  Combine combine = Combine::Assign;
  Loops loops;
  std::vector<Update> updates;
  Span span;

  bool is_pointwise() const { return updates.empty(); }
};

/// `result[row..., k]` is where the k-th element of `keys[row..., :]` stands, in stable order with
/// NaN largest. The result is Int64, and its rows may be shorter than those of the keys.
struct Sort {
  TensorId result = -1;
  TensorId keys = -1;
  bool descending = false;
  Span span;
};

/// What an `Extern` calls. Passes and back ends do not look into it: its kinds are known to what
/// makes the stage and to what runs the program.
struct Callee {
  /// Only for printing.
  std::string name;

  virtual ~Callee() = default;
};

/// `results = callee(operands)`, by code that the compiler does not see. It is called on the
/// caller's thread, at most once in a run, or within a scan once in each step. It may be noisy, so
/// equal calls are not merged, and none is made again. Batching gives each of its tensors a leading
/// axis.
struct Extern {
  std::shared_ptr<const Callee> callee;
  std::vector<TensorId> operands;
  std::vector<TensorId> results;
  /// The call's decomposition, if it has one: for each result, a tensor of its dtype and shape that
  /// ordinary stages compute. It gives the derivatives, and the values if the call is not made.
  std::vector<TensorId> fallbacks;
  Span span;
};

struct Scan;

/// The one definition of some tensors.
///
/// Code that must know what every stage means uses `match`, with a case for each kind, so that a
/// new kind fails to compile there. Code that only improves `Compute` stages picks those out, and
/// sees the others through the functions below.
using Stage = std::variant<Compute, Sort, Extern, Scan>;

/// State that passes from step to step. The four tensors have one dtype and one shape.
struct Carry {
  /// From outside the scan.
  TensorId initial = -1;
  /// What the body reads: `initial` in the first step, and then the last step's `next`.
  TensorId previous = -1;
  /// Defined by a stage of the body. No two carries share one.
  TensorId next = -1;
  /// The scan's result: `next` of its last step, or `initial` if it has none.
  TensorId last = -1;
};

/// A sequential loop. Independent rows are axes of the carries, and all take each step together.
///
///     for step in range(count): body; previous = next, for each carry
///
/// Nothing else leaves it: a value for each step is a carry that each step updates in part. That
/// costs only what the update does. See `analysis/chains.h`.
struct Scan {
  Expr step;
  /// Like a temporary's size, it may load from tensors of rank 0. `kEndless` needs a `limit`.
  Expr count;
  /// Whether `step` falls from `count - 1` to 0.
  bool reversed = false;
  std::vector<Carry> carries;
  /// If set, an Int64 tensor with an element for each row: an outer one, or a carry's `previous`
  /// that never rises. The body's own guards see to it that a row's steps from its limit on change
  /// nothing that is used. So a step may be skipped if no row's limit is above it.
  TensorId limit = -1;
  /// It may read outer tensors, and `step` may stand in its tensors' sizes. Those tensors are known
  /// only within it.
  std::vector<Stage> body;
  Span span;
  /// Why the loop is sequential, and where the text makes it so. Only for `explain`.
  std::string reason;
  Span cause;

  Loop loop() const { return {step, 0, count, span}; }
};

/// The count of a `while`.
inline constexpr std::int64_t kEndless = INT64_MAX;

std::vector<TensorId> results_of(const Stage& stage);
/// A stage's results, and all the tensors that are known only within it.
std::vector<TensorId> tensors_defined(const Stage& stage);
/// The outer tensors that a stage takes whole, in memory, rather than through loads.
std::vector<TensorId> whole_operands_of(const Stage& stage);
const Span& span_of(const Stage& stage);
bool defines(const Stage& stage, TensorId tensor);
/// The one of `stages` that has `tensor` among its results, or null.
auto* stage_in(auto& stages, TensorId tensor) {
  const auto found = std::ranges::find_if(stages, [&](auto& s) { return defines(s, tensor); });
  return found == stages.end() ? nullptr : &*found;
}

/// One fresh variable for each axis of a tensor of this rank.
Exprs axis_variables(std::size_t rank);
Exprs variables_of(const Loops& loops);
/// The begin and the end of each.
Exprs bounds_of(const Loops& loops);
inline Expr sum_over(const Loop& loop, const Expr& term) {
  return reduce(Reduction::Sum, loop.variable, loop.begin, loop.end, boolean(true), term);
}
/// Whether `index` lies within `shape`.
Expr inside_all(const Exprs& index, const Exprs& shape);
Reduction reduction_of(Combine combine);
/// `old (combine)= value`, as a value.
Expr combined(Combine combine, const Expr& old, const Expr& value);

using ExprFunction = std::function<Expr(const Expr&)>;

/// The bounds of a stage's loops, and what stands within them: all but `init`, whose scope differs.
Exprs update_expressions(const Compute& stage);
Compute map_updates(Compute stage, const ExprFunction& function);
Loops map_bounds(Loops loops, const ExprFunction& function);

/// All expressions of a stage, but for the variables that it binds.
Exprs expressions_of(const Compute& stage);
Exprs expressions_of(const Stage& stage);
Compute map_expressions(Compute stage, const ExprFunction& function);
Stage map_expressions(Stage stage, const ExprFunction& function);

/// Tensors, each with another of its dtype and shape that is to be read in its place.
using Redirects = std::map<TensorId, TensorId>;
/// It refers to `redirects`, which may gain a tensor that it has not met yet.
ExprFunction redirect_loads(const Redirects& redirects);
Stage redirect(Stage stage, const Redirects& redirects);
/// The same, and the stage also defines the new tensors in place of the old.
Stage rename(Stage stage, const Redirects& redirects);

/// Visits each stage of a list, and after a scan those within it. `steps` has the loops of the
/// scans around the stage.
void for_each_stage(const std::vector<Stage>& stages,
                    const std::function<void(const Stage&, const Loops& steps)>& visit);

/// The same for those of one kind. `visit` need not take the steps.
template <typename Kind>
void for_each_of(const std::vector<Stage>& stages, const auto& visit) {
  for_each_stage(stages, [&](const Stage& stage, const Loops& steps) {
    if (!std::holds_alternative<Kind>(stage)) return;
    if constexpr (std::invocable<decltype(visit), const Kind&>) {
      visit(std::get<Kind>(stage));
    } else {
      visit(std::get<Kind>(stage), steps);
    }
  });
}

}  // namespace opwright
