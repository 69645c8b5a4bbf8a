#include "transform/nest_sums.h"

#include <algorithm>
#include <utility>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/factors.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr std::int64_t kLongestWrittenOut = 8;
/// The factors that leave a short sum must cost this much.
constexpr int kHeavyCost = 12;
/// A long inner sum must be used this many times.
constexpr double kLeastReuse = 4;
/// What float64 must gain, beyond the best that can be done without it.
constexpr double kLeastGainOfWidening = 16;

/// A short sum is written out if its terms are cheap, and its shared factors costly and different
/// in each iteration of the other loops, so that nothing else could save them.
bool is_worth_writing_out(const Loops& loops, const Loop& loop, const SharedFactors& factors) {
  const Expr shared = factors.applied_to(variable("sum", factors.rest()->type));
  return constant_extent(loop).value_or(INT64_MAX) <= kLongestWrittenOut &&
         cost_of(factors.rest()) < kHeavyCost && cost_of(shared) >= kHeavyCost &&
         loops_used(loops, shared).size() + 1 == loops.size();
}

/// The stage with the sum over one loop moved inward, and how many times less work that is.
std::pair<Compute, double> nested(Compute stage, std::size_t position,
                                  const SharedFactors::Test& may_form) {
  const Loop loop = stage.loops[position];
  const auto is_free = [&](const Expr& e) { return !uses(e, loop.variable); };
  const double iterations = estimate(stage.loops);
  double gain = iterations;
  for (Update& update : stage.updates) {
    const SharedFactors factors(update.value, is_free, may_form);
    if (!factors.any() || is_free(factors.rest()) || !is_free(update.guard) ||
        !std::ranges::all_of(update.index, is_free))
      return {{}, 0};
    Expr sum =
        reduce(Reduction::Sum, loop.variable, loop.begin, loop.end, boolean(true), factors.rest());
    if (is_worth_writing_out(stage.loops, loop, factors)) {
      sum = unrolled(sum, constant_extent(loop).value_or(0));
      gain = std::min(gain, static_cast<double>(estimate(loop)));
    } else {
      const double reuse = iterations / estimate(loops_used(stage.loops, factors.rest()));
      gain = std::min(gain, reuse >= kLeastReuse ? reuse : 0);
    }
    update.value = factors.applied_to(sum);
  }
  stage.loops.erase(stage.loops.begin() + static_cast<std::ptrdiff_t>(position));
  return {std::move(stage), gain};
}

/// The stage with as many sums nested as gain by it, and how many times less work that is.
std::pair<Compute, double> nest_all(Compute stage, const SharedFactors::Test& may_form) {
  for (double gain = 1;;) {
    std::pair<Compute, double> best{{}, 1};
    for (std::size_t i = 0; i < stage.loops.size(); ++i) {
      if (auto candidate = nested(stage, i, may_form); candidate.second > best.second)
        best = std::move(candidate);
    }
    if (best.second == 1) return {std::move(stage), gain};
    stage = std::move(best.first);
    gain *= best.second;
  }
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
  stage.init = cast(DType::Float64, stage.init);
  for (Update& update : stage.updates) update.value = widened_product(update.value);
  return stage;
}

}  // namespace

Program nest_sums(Program program) {
  const Facts facts(program);
  const IsDerivative is_derivative(program);
  rewrite_computes(program, [&](Compute& stage) {
    const auto is_regular = [&](const Loop& loop) {
      return is_static(loop, stage.loops) && facts.proves(lt(loop.begin, loop.end));
    };
    if (stage.combine != Combine::Add || !is_float(stage.init->type) || stage.is_pointwise() ||
        !std::ranges::all_of(stage.loops, is_regular))
      return;
    const auto [as_written, gain] = nest_all(stage, std::cref(is_derivative));
    const Compute flat = std::exchange(stage, as_written);
    if (stage.init->type != DType::Float32) return;
    auto [wide, wide_gain] = nest_all(in_float64(flat), [](const Expr&) { return true; });
    if (wide_gain < gain * kLeastGainOfWidening) return;
    const Tensor tensor = program.tensors[stage.result];
    wide.result = program.declare(tensor.name + "_wide", DType::Float64, tensor.shape);
    stage = {.result = stage.result,
             .axes = stage.axes,
             .init = cast(DType::Float32, program.load(wide.result, stage.axes)),
             .span = stage.span};
    program.stages.emplace_back(std::move(wide));
  });
  return prune(std::move(program));
}

}  // namespace opwright
