#include "transform/sort_segments.h"

#include <algorithm>
#include <cmath>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "transform/flatten_ragged.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

/// The length of each row, if the keys are `select(place < length, key, padding)`, with a padding
/// that no key comes after.
Expr length_of_rows(const Program& program, const Sort& sort) {
  const Compute* keys = program.compute_of(sort.keys);
  const Exprs& shape = program.tensors[sort.keys].shape;
  if (keys == nullptr || !keys->is_pointwise() || shape.size() < 2 || !reads_memory(shape.back()) ||
      std::ranges::count_if(shape, reads_memory) > 1 ||
      program.tensors[sort.result].shape != shape || keys->init->op != Op::Select ||
      count_readers(program, sort.keys) > 1 || program.is_result(sort.result))
    return {};
  const Expr& test = keys->init[0];
  const Expr& padding = keys->init[2];
  const Expr last =
      is_float(padding->type) && !sort.descending
          ? number(padding->type, NAN)
          : identity_of(sort.descending ? Reduction::Max : Reduction::Min, padding->type);
  const bool is_padded = test->op == Op::Lt && test[0] == keys->axes.back() &&
                         !uses(test[1], test[0]) && uses_any(test[1], keys->axes) &&
                         padding == last && program.tensors[sort.keys].dtype == padding->type;
  return is_padded ? test[1] : Expr();
}

/// Appends the stages, and gives the order at the axes of the keys.
Expr order_by_segments(Program& program, const Sort& sort, const Compute& keys,
                       const Expr& length) {
  Loops loops = axis_loops(program, keys);
  const Expr place = loops.back().variable;
  loops.back().end = minimum(length, loops.back().end);
  const FlatLoops flat = RaggedFlattening(program)(loops, sort.span);
  Substitution in_flat(flat.old_variables, flat.old_values);
  const Expr& position = flat.loops.back().variable;
  const auto sorted_by = [&](const Expr& key, bool descending) {
    const Expr stored = materialise(program, "keys", flat.loops, key, sort.span);
    const TensorId order =
        program.declare("order", DType::Int64, program.tensors[stored->tensor].shape);
    program.stages.emplace_back(Sort{order, stored->tensor, descending, sort.span});
    return program.load(order, stored->args);
  };
  const Expr by_key = sorted_by(in_flat(keys.init[1]), sort.descending);
  const Expr start = canonical(position - in_flat(place));
  const Expr by_row = sorted_by(substitute(start, position, by_key), false);
  const Expr order = Substitution(variables_of(flat.loops),
                                  flat.new_values)(substitute(by_key, position, by_row)) -
                     (flat.new_values.back() - place);
  return select(inside_all(keys.axes, program.tensors[keys.result].shape),
                select(lt(place, length), order, place), 0);
}

}  // namespace

std::optional<Program> sort_segments(const Program& program) {
  std::optional<Program> changed;
  for (const Stage& stage : program.stages) {
    const auto* sort = std::get_if<Sort>(&stage);
    if (sort == nullptr || !length_of_rows(program, *sort)) continue;
    if (!changed) changed = program;
    const Expr length = length_of_rows(*changed, *sort);
    if (!length) continue;
    const Compute keys = *changed->compute_of(sort->keys);
    const Expr order = order_by_segments(*changed, *sort, keys, length);
    Rewriter expand([&](const Expr& e) {
      return e->op == Op::Load && e->tensor == sort->result
                 ? Substitution(keys.axes, e->args)(order)
                 : e;
    });
    changed = map_expressions(*std::move(changed), std::ref(expand));
  }
  return changed ? std::optional(simplify(prune(*std::move(changed)))) : std::nullopt;
}

}  // namespace opwright
