#include "driver/scalar_sources.h"

#include <algorithm>

namespace opwright {
namespace {

Expr replace_in_value(const Expr& e, const Expr& scalar, ExprMap<Expr>& done) {
  if (!is_float(e->type) || !uses(e, scalar)) return e;
  if (const auto found = done.find(e); found != done.end()) return found->second;
  Exprs args;
  for (const Expr& operand : e->args) args.push_back(replace_in_value(operand, scalar, done));
  return done[e] = with_args(e, std::move(args));
}

}  // namespace

TensorId hold_in_tensor(Program& program, const Expr& scalar, const Span& span) {
  const TensorId held = program.define(scalar->name, scalar->type, {}, {}, scalar, span);
  std::ranges::rotate(program.stages, program.stages.end() - 1);
  ExprMap<Expr> done{{scalar, program.load(held, {})}};
  for (Stage& stage : std::span(program.stages).subspan(1)) {
    stage.init = replace_in_value(stage.init, scalar, done);
    for (Update& update : stage.updates)
      update.value = replace_in_value(update.value, scalar, done);
  }
  return held;
}

}  // namespace opwright
