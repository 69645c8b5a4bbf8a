#include "autodiff/scalar_sources.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/scan.h"

namespace opwright {
namespace {

Expr replace_in_value(const Expr& e, const Expr& scalar, ExprMap<Expr>& done) {
  if (!is_float(e->type) || !uses(e, scalar)) return e;
  if (const auto found = done.find(e); found != done.end()) return found->second;
  return done[e] = map_args(
             e, [&](const Expr& operand) { return replace_in_value(operand, scalar, done); });
}

}  // namespace

TensorId hold_in_tensor(Program& program, const Expr& scalar) {
  const TensorId held = program.declare(scalar->name, scalar->type, {});
  ExprMap<Expr> done{{scalar, program.load(held, {})}};
  rewrite_all_computes(program.stages, [&](Compute& stage) {
    stage.init = replace_in_value(stage.init, scalar, done);
    for (Update& update : stage.updates)
      update.value = replace_in_value(update.value, scalar, done);
  });
  program.stages.emplace_back(Compute{.result = held, .init = scalar});
  std::ranges::rotate(program.stages, program.stages.end() - 1);
  return held;
}

void require_gradient(const Program& program, const Expr& scalar) {
  const auto uses_scalar = [&](const Expr& e) { return uses(e, scalar); };
  for (const GradientRule& rule : program.gradient_rules) {
    std::vector<bool> affected(program.tensors.size());
    const auto is_affected = [&](TensorId tensor) { return affected[tensor]; };
    const auto follow = [&](const Stage& stage) {
      const bool reads = std::ranges::any_of(expressions_of(stage), uses_scalar) ||
                         std::ranges::any_of(tensors_read(program, stage), is_affected);
      // The rule does cover what comes in through its arguments.
      for (const TensorId result : results_of(stage))
        affected[result] = reads && !contains(rule.arguments, result);
    };
    follow_stages(program.stages, spread_marks(affected), follow);
    if (std::ranges::none_of(rule.results, is_affected)) continue;
    throw Error(ErrorKind::Type,
                fmt::format("`{}` has no gradient: it is a `float`, and a `gradient=` function "
                            "gives those of tensors only. Declare it a `Tensor`, or stop its "
                            "gradient before the call",
                            scalar->name),
                rule.span);
  }
}

}  // namespace opwright
