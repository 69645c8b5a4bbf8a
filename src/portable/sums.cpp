#include "portable/sums.h"

#include <algorithm>
#include <cmath>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/term.h"
#include "portable/order_sums.h"
#include "portable/stage.h"
#include "portable/stepwise.h"
#include "portable/windows.h"

namespace opwright::portable {
namespace {

/// The factors that may be applied to a partial product which the source never forms, and the
/// divisors whose reciprocals may be taken.
Exprs moved_factors(const Nest& nest, const Update& update) {
  const Exprs summed = without(variables_of(nest.loops()), nest.variables_in(update.index));
  Term invariants = Term::of({update.index, update.value}, summed);
  Exprs moved;
  for (const Factor& factor : invariants.factors) {
    if (factor.divisor) moved.push_back(factor.divisor);
  }
  if (invariants.factors.size() < 3) return moved;
  const Term varying = invariants.take(summed);
  moved = joined({moved, invariants.parts()});
  if (varying.factors.size() >= 3 || invariants.factors.size() >= 2)
    moved = joined({moved, varying.parts()});
  return moved;
}

/// Whether a finite value is large enough to bring back what has underflowed. With smaller ones,
/// what is lost lies in the lowest eighth of the dtype's exponents.
Expr is_huge(const Expr& factor) {
  const Expr size = make(Op::Abs, {factor});
  const double limit = factor->type == DType::Float32 ? 0x1p32 : 0x1p256;
  return lt(number(factor->type, limit), size) & lt(size, number(factor->type, INFINITY));
}

Value any_huge(Nest& nest, const Expr& factor) {
  Loops loops = nest.loops();
  Expr value = factor;
  // The windows of a tensor would be many times its size.
  if (factor->op == Op::Load && !windows_within(nest, {{}, factor}).empty()) {
    const Compute whole{.result = factor->tensor, .axes = axis_variables(factor->args.size())};
    loops = axis_loops(nest.emission().program, whole);
    value = with_args(factor, whole.axes);
  }
  Nest elements(nest.emission(), loops);
  const Field field = elements.evaluate(elements.simplified(is_huge(value)));
  return elements.reduced(Reduction::Max, field, field.variables).value;
}

Value is_doubtful(Emission& emission, const Compute& stage, const Value& sum) {
  Builder& builder = emission.builder;
  const auto has_non_finite = [&](const Value& value) {
    const Value all = builder.reduce(Reduction::Sum, value, first_axes(value.shape.size()));
    const Value infinity = builder.like(all, INFINITY);
    return builder.map(
        Primitive::Not,
        {builder.map(Primitive::Less, {builder.map(Primitive::Abs, {all}), infinity})});
  };
  Value doubt = has_non_finite(sum);
  for (const Value& kernel : emission.padded_kernels)
    doubt = builder.map(Primitive::Or, {doubt, has_non_finite(kernel)});
  Nest nest(emission, stage.loops);
  for (const Update& update : stage.updates) {
    for (const Expr& factor : moved_factors(nest, update)) {
      if (!is_false(is_huge(factor)))
        doubt = builder.map(Primitive::Or, {doubt, any_huge(nest, factor)});
    }
  }
  return doubt;
}

/// The sum with no term moved or regrouped, if that takes no tensor much larger than its operands,
/// or than the form that was just written does.
std::optional<Value> literal_sum(Emission emission, const Compute& stage) {
  double largest = std::max(emission.widest, estimate(emission.program.tensors[stage.result]));
  for (const TensorId read : tensors_read(expressions_of(stage)))
    largest = std::max(largest, estimate(emission.program.tensors[read]));
  emission.is_literal = true;
  emission.widest = 0;
  Value sum = write_stage(emission, stage);
  return emission.widest <= 2 * largest ? std::optional(std::move(sum)) : std::nullopt;
}

}  // namespace

bool is_float_sum(const Program& program, const Compute& stage) {
  return !stage.is_pointwise() && stage.combine == Combine::Add && is_float(stage.init->type) &&
         !contains(extents_of(stage.loops), 0) && !contains(program.tensors[stage.result].shape, 0);
}

Value write_sum(Emission& emission, Program& program, const Compute& stage,
                const IsDerivative& is_derivative) {
  Compute terms = stage;
  terms.init = number(stage.init->type, 0);
  const OrderedSum ordered = order_sums(program, terms, is_derivative);
  emission.is_regrouped =
      ordered.is_regrouped || (ordered.is_split && emission.builder.target().has_control_flow);
  emission.padded_kernels.clear();
  emission.widest = 0;
  Value sum;
  for (const Compute& step : ordered.stages)
    sum = emission.tensors[step.result] = write_stage(emission, step);

  Builder& builder = emission.builder;
  // Without control flow, a doubt makes the host wait for its device.
  const bool would_wait = emission.is_regrouped && !builder.target().has_control_flow &&
                          !emission.has_checks && builder.doubts().empty();
  if (const std::optional<Value> literal =
          would_wait ? literal_sum(emission, terms) : std::nullopt) {
    sum = *literal;
  } else if (emission.is_regrouped) {
    sum = builder.unless(is_doubtful(emission, terms, sum), sum,
                         [&] { return sum_as_written(emission, terms, sum.shape); });
  }
  return builder.accumulate(Reduction::Sum, write_start(emission, stage), sum);
}

}  // namespace opwright::portable
