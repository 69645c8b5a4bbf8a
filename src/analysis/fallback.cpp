#include "analysis/fallback.h"

#include <algorithm>
#include <cmath>

#include "analysis/access.h"
#include "ir/traverse.h"

namespace opwright {

Compute as_fallback(Program& program, Compute written, TensorId fast) {
  const DType type = written.init->type;
  const auto value_at = [&](const Exprs& index) { return cast(type, program.load(fast, index)); };
  // In a wider dtype nothing overflows on the way, so a NaN is one of the terms' own making.
  const bool is_wide = program.tensors[fast].dtype != type;
  const auto is_right_at = [&](const Exprs& index) {
    const auto compare = is_wide ? ne : lt;
    return compare(number(type, -INFINITY), value_at(index)) &
           compare(value_at(index), number(type, INFINITY));
  };
  const auto without_derivative = [](const Expr& e) { return make(Op::StopGradient, {e}); };

  const TensorId redo = program.define("redo", DType::Bool, {}, boolean(false), Combine::Max,
                                       axis_loops(program, written),
                                       {{{}, ~is_right_at(written.axes)}}, written.span);
  for (Loop& loop : written.loops) loop.end = select(program.load(redo, {}), loop.end, loop.begin);
  for (Update& update : written.updates) {
    update.value = without_derivative(update.value);
    update.guard = ~is_right_at(update.index) & update.guard;
  }
  const Expr sum = value_at(written.axes);
  const Expr kept = select(is_right_at(written.axes), sum, number(type, 0));
  written.init = combined(Combine::Add, written.init,
                          make(Op::StraightThrough, {without_derivative(kept), sum}));
  return written;
}

std::optional<Fallback> match_fallback(const Compute& stage) {
  Fallback fallback{.loops = stage.loops};
  for (Loop& loop : fallback.loops) {
    const Expr end = loop.end;
    if (end->op == Op::Select && end[0]->reads_memory && end[2] == loop.begin &&
        (!fallback.condition || fallback.condition == end[0])) {
      fallback.condition = end[0];
      loop.end = end[1];
    }
    if (!is_static(loop, stage.loops)) return std::nullopt;
  }
  const auto is_mark = [](const Expr& e) { return e->op == Op::StraightThrough; };
  if (!fallback.condition || std::ranges::none_of(nodes_of(stage.init), is_mark))
    return std::nullopt;
  return fallback;
}

}  // namespace opwright
