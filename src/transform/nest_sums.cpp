#include "transform/nest_sums.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/fallback.h"
#include "analysis/inner_sum.h"
#include "analysis/is_derivative.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "transform/lift.h"

namespace opwright {
namespace {

constexpr std::int64_t kLongestUnrolled = 8;
/// The factors that ignore a short loop must cost this much.
constexpr int kHeavyFactors = 12;
/// A long inner sum must be used this many times.
constexpr double kLeastReuse = 4;
/// What float64 must gain, beyond the best that can be done without it.
constexpr double kLeastGainOfWidening = 16;

Exprs summed_variables(const Compute& stage) {
  Exprs summed = variables_of(stage.loops);
  for (const Update& update : stage.updates)
    summed = without(summed, variables_in(stage.loops, update.index));
  return summed;
}

Term around(const Update& update, const Expr& variable, const Term::Test& may_regroup) {
  return Term::around(update, [&](const Expr& e) { return !uses(e, variable); }, may_regroup);
}

/// The update with its sum over a short loop unrolled, if the terms are cheap, and the shared
/// factors costly and different in each iteration of the other loops, so that nothing else could
/// save them.
std::optional<Update> with_short_sum(const Update& update, const Loops& loops, const Loop& loop,
                                     const IsDerivative& is_derivative) {
  const std::int64_t extent = constant_extent(loop).value_or(INT64_MAX);
  if (extent > kLongestUnrolled) return std::nullopt;
  const InnerSum sum =
      InnerSum::of(around(update, loop.variable, std::cref(is_derivative)), Exprs{loop.variable});
  const Expr shared = sum.applied_to(variable("sum", sum.terms.type)).product();
  if (sum.terms.factors.empty() || !sum.terms.conditions.empty() ||
      cost_of(sum.terms.product()) >= kHeavyFactors || cost_of(shared) < kHeavyFactors ||
      loops_used(loops, shared).size() + 1 != loops.size())
    return std::nullopt;
  const Expr total = unrolled(sum_over(loop, sum.terms.product()), extent);
  return Update{update.index, sum.applied_to(total).product(), update.guard};
}

/// The source's terms stay as they are written. They share the costly factors even so, and to take
/// those out would save too little to pay for a fallback.
void unroll_short_sums(Compute& stage, const IsDerivative& is_derivative) {
  std::vector<Update> factored = stage.updates;
  for (const Loop& loop : loops_of(stage.loops, summed_variables(stage))) {
    std::vector<Update> next;
    for (const Update& update : factored) {
      if (const auto shorter = with_short_sum(update, stage.loops, loop, is_derivative))
        next.push_back(*shorter);
    }
    if (next.size() < factored.size()) continue;
    factored = std::move(next);
    for (std::size_t u = 0; u < factored.size(); ++u) {
      Expr& value = stage.updates[u].value;
      value = is_derivative(value)
                  ? factored[u].value
                  : unrolled(sum_over(loop, value), constant_extent(loop).value_or(0));
    }
    stage.loops = loops_without(std::move(stage.loops), {loop.variable});
  }
}

struct Nested {
  Compute stage;
  /// How many times less work it is.
  double gain = 1;
};

/// One update, with each sum nested whose total is used several times.
Nested nested(const Compute& stage, const Update& update, const Exprs& summed,
              const Term::Test& may_regroup) {
  Nested outcome{stage};
  const auto reuse = [](const InnerSum& sum, const Loops& loops) {
    return estimate(loops_without(loops, variables_in(loops, sum.terms.parts())));
  };
  const SumPolicy policy{
      .split =
          [&](const Term& term, const Expr& variable) {
            return around({{}, term.product(), update.guard}, variable, may_regroup);
          },
      .cost =
          [&](const InnerSum& sum, const Loops& loops) {
            const double times = reuse(sum, loops);
            const bool gains =
                times >= kLeastReuse && sum.frees_factors() && sum.terms.conditions.empty();
            return gains ? std::optional(1 / times) : std::nullopt;
          },
      .make =
          [&](const InnerSum& sum, const Loops& loops) {
            outcome.gain *= reuse(sum, loops);
            Expr total = sum.terms.product();
            for (const Loop& loop : loops_of(loops, sum.variables)) total = sum_over(loop, total);
            return sum.applied_to(total);
          }};
  Term term{update.value->type, {{update.value}}};
  sum_inward(term, outcome.stage.loops, summed, policy);
  outcome.stage.updates = {{update.index, term.product(), update.guard}};
  return outcome;
}

/// All the updates, without the loops that each of them can lose.
Nested nested(const Compute& stage, const Exprs& summed, const Term::Test& may_regroup) {
  Nested all{stage, INFINITY};
  all.stage.updates.clear();
  for (const Update& update : stage.updates) {
    const auto [one, gain] = nested(stage, update, summed, may_regroup);
    const Exprs lost = without(summed, variables_of(one.loops));
    if (lost != summed) return nested(stage, lost, may_regroup);
    all.stage.loops = one.loops;
    all.stage.updates.push_back(one.updates[0]);
    all.gain = std::min(all.gain, gain);
  }
  return all;
}

/// The product `e` of float32 factors, multiplied in float64.
Expr widened_product(const Expr& e, int depth = 0) {
  constexpr int kMostFactors = 7;
  if (depth + 1 == kMostFactors || (e->op != Op::Mul && e->op != Op::Div && e->op != Op::Neg))
    return cast(DType::Float64, e);
  Exprs args;
  for (const Expr& operand : e->args) args.push_back(widened_product(operand, depth + 1));
  return make(e->op, std::move(args));
}

Compute in_float64(Compute stage) {
  for (Update& update : stage.updates) update.value = widened_product(update.value);
  return stage;
}

}  // namespace

Program nest_sums(Program program) {
  const Facts facts(program);
  const IsDerivative is_derivative(program);
  bool has_fallback = false;
  rewrite_each<Compute>(program, [&](Compute& stage) {
    const auto is_regular = [&](const Loop& loop) { return always_runs(facts, loop, stage.loops); };
    if (stage.combine != Combine::Add || !is_float(stage.init->type) || stage.is_pointwise() ||
        !std::ranges::all_of(stage.loops, is_regular))
      return;
    unroll_short_sums(stage, is_derivative);
    const Exprs summed = summed_variables(stage);
    Nested best = nested(stage, summed, std::cref(is_derivative));
    if (stage.init->type == DType::Float32) {
      Nested wide = nested(in_float64(stage), summed, [](const Expr&) { return true; });
      if (wide.gain >= best.gain * kLeastGainOfWidening) best = std::move(wide);
    }
    Compute& fast = best.stage;
    if (fast.loops.size() == stage.loops.size()) return;
    const DType type = fast.updates[0].value->type;
    const bool is_source =
        !std::ranges::all_of(stage.updates, std::cref(is_derivative), &Update::value);
    if (!is_source && type == stage.init->type) {
      stage = std::move(fast);
      return;
    }
    const Tensor tensor = program.tensors[stage.result];
    fast.result = program.declare(tensor.name + "_nested", type, tensor.shape);
    fast.init = number(type, 0);
    if (is_source) {
      stage = as_fallback(program, stage, fast.result);
      has_fallback = true;
    } else {
      const Expr sum = cast(stage.init->type, program.load(fast.result, stage.axes));
      stage = {.result = stage.result,
               .axes = stage.axes,
               .init = combined(Combine::Add, stage.init, sum),
               .span = stage.span};
    }
    program.stages.emplace_back(std::move(fast));
  });
  program = prune(std::move(program));
  // Unless it is a stage before differentiation, an inner sum's adjoint runs in all the loops.
  return has_fallback ? lift(std::move(program)) : program;
}

}  // namespace opwright
