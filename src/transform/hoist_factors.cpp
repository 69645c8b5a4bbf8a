#include "transform/hoist_factors.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/inner_sum.h"
#include "analysis/is_derivative.h"
#include "analysis/product.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// With fewer terms than this, the pass that applies the factors costs more than they did.
constexpr double kFewestTerms = 16;
constexpr double kFewestTermsForConstant = 64;

/// Whether `e` is finite and not zero whatever the sizes are: a count, its root or its reciprocal.
bool is_regular(const Facts& facts, const Expr& e) {
  if (e->type == DType::Int64) return !e->reads_memory && facts.proves(lt(0, e));
  if (e->op == Op::Constant) return std::isnormal(e->value.real);
  const auto holds = [&](const Expr& operand) { return is_regular(facts, operand); };
  return (e->op == Op::Cast || e->op == Op::Div || (e->op == Op::Sqrt && e[0]->op == Op::Cast)) &&
         std::ranges::all_of(e->args, holds);
}

/// A term that is divided by a regular value, as a product with that value's reciprocal.
Expr without_division(const Facts& facts, const Expr& term, const Loops& summed) {
  if (term->op != Op::Div || uses_any(term[1], variables_of(summed))) return term;
  const Expr reciprocal = number(term->type, 1) / term[1];
  return is_regular(facts, reciprocal) ? term[0] * reciprocal : term;
}

}  // namespace

Program hoist_factors(Program program) {
  const Facts facts(program);
  const IsDerivative is_derivative(program);
  rewrite_each<Compute>(program, [&](Compute& stage) {
    if (stage.combine != Combine::Add || stage.updates.size() != 1 || !is_float(stage.init->type))
      return;
    Update& update = stage.updates[0];
    const Exprs kept = variables_in(stage.loops, update.index);
    const Loops summed = loops_without(stage.loops, kept);
    if (estimate(summed) < kFewestTerms || !is_gather(program, stage) ||
        match_product(program, stage))
      return;

    if (!is_derivative(update.value)) {
      update.value = without_division(facts, update.value, summed);
      return;
    }
    // A sum of no terms is zero, even if the factor is infinite.
    const bool has_terms = is_true(update.guard) && std::ranges::all_of(summed, [&](const Loop& l) {
                             return facts.proves(lt(l.begin, l.end));
                           });
    std::optional<Substitution> inverse =
        invert_index({.axes = stage.axes, .loops = loops_of(stage.loops, kept)}, update.index);
    const Exprs varying = variables_of(inverse ? summed : stage.loops);
    const auto is_shared = [&](const Expr& e) {
      return !uses_any(e, varying) && (has_terms || is_regular(facts, e));
    };
    const InnerSum sum =
        InnerSum::of(Term::around({{}, update.value}, is_shared, std::cref(is_derivative)),
                     std::not_fn(is_shared));
    if (sum.terms.factors.empty() || sum.others.factors.empty()) return;
    const Expr rest = sum.terms.product();
    // A constant is worth moving if that leaves a multiply-add, in a long sum.
    if (!sum.frees_factors() && (rest->op != Op::Mul || estimate(summed) < kFewestTermsForConstant))
      return;
    update.value = rest;

    Compute scaled{.result = stage.result, .axes = stage.axes, .span = stage.span};
    stage.result = program.declare_like(stage.result, "_unscaled");
    const Expr total = sum.applied_to(program.load(stage.result, stage.axes)).product();
    scaled.init = combined(Combine::Add, stage.init, inverse ? (*inverse)(total) : total);
    stage.init = number(stage.init->type, 0);
    program.stages.emplace_back(std::exchange(stage, std::move(scaled)));
  });
  return prune(std::move(program));
}

}  // namespace opwright
