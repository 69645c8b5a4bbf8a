#include "portable/tensors.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "portable/constants.h"
#include "portable/expose_products.h"
#include "portable/in_place.h"
#include "portable/scans.h"
#include "portable/stage.h"
#include "portable/stepwise.h"
#include "portable/sums.h"
#include "portable/tabulate.h"

namespace opwright::portable {

Rectangular ready_to_write(Program program, const Exprs& sizes, const Target& target) {
  if (!target.has_float64) program = tabulate_float64(std::move(program));
  Rectangular source = make_rectangular(std::move(program), sizes, target);
  fold_tables(source);
  source.program = mask_choices(split_even_blocks(std::move(source.program), sizes));
  return source;
}

Value Tensors::written(TensorId id) {
  if (const auto found = emission.tensors.find(id); found != emission.tensors.end())
    return found->second;
  const Program& program = source.program;
  if (const auto& contents = program.tensors[id].contents)
    return emission.tensors[id] = emission.builder.table(contents);
  const Stage& stage = *program.stage_of(id);
  const auto detour = source.detours.find(id);
  for (const TensorId read : tensors_read(program, stage)) written(read);
  if (span_of(stage).source) emission.builder.locate(span_of(stage));
  const Value value = match(
      stage, [&](const Compute& compute) { return computed(compute); },
      [&](const Sort& sort) { return write_sort(emission, sort); },
      [&](const Scan& scan) {
        write_scan(*this, scan);
        return emission.tensors.at(id);
      },
      [](const Extern&) -> Value { internal_error("an extern call has no whole-tensor form"); });
  return emission.tensors[id] =
             detour == source.detours.end() ? value : with_detour(value, detour->second);
}

void Tensors::write_failures() {
  std::set<TensorId> after_scans;
  const auto is_after_scans = [&](TensorId tensor) { return after_scans.contains(tensor); };
  for (const Stage& stage : source.program.stages) {
    if (!std::holds_alternative<Scan>(stage) &&
        (after_scans.empty() ||
         std::ranges::none_of(tensors_read(source.program, stage), is_after_scans)))
      continue;
    for (const TensorId result : results_of(stage)) after_scans.insert(result);
  }
  for (const Failure& failure : failures) {
    if (!is_after_scans(failure.tensor)) written(failure.tensor);
  }
  for (const Failure& failure : failures) written(failure.tensor);
}

Expr Tensors::is_futile(const Loops& loops, const Exprs& expressions, TensorId own) const {
  std::map<int, Expr> at;
  for (const auto& [batch, loop] : samples.loops_in(loops, expressions)) at[batch] = loop.variable;
  std::vector<Failure> known = failures;
  std::erase_if(known, [&](const Failure& failure) {
    return (failure.tensor != own && !emission.tensors.contains(failure.tensor)) ||
           !std::ranges::all_of(failure.batches, [&](int batch) { return at.contains(batch); });
  });
  return has_failed(source.program, known, at);
}

Value Tensors::computed(const Compute& stage) {
  Program& program = source.program;
  if (is_counted(stage.result))
    return write_segments(emission, stage.result, source.segments.at(stage.result));
  const auto whole = [&](const Compute& each) {
    return is_float_sum(program, each) ? write_sum(emission, program, each, is_derivative)
                                       : write_stage(emission, each);
  };
  const bool assigns = !stage.is_pointwise() && stage.combine == Combine::Assign;
  return assigns || is_partial_update(program, stage)
             ? write_in_place(emission, program, stage, whole)
             : whole(stage);
}

bool Tensors::is_counted(TensorId id) const {
  const auto found = source.segments.find(id);
  return emission.builder.target().has_fused_ops && found != source.segments.end() &&
         found->second.ranges.end != 0 && source.program.tensors[id].shape[0] != 0;
}

Value Tensors::with_detour(const Value& usual, const Detour& detour) {
  if (contains(usual.shape, 0)) return usual;
  for (const TensorId read : tensors_read(detour.expressions())) written(read);
  Builder& builder = emission.builder;
  const Compute& stage = detour.stage;
  builder.locate(stage.span);
  const auto exits = [&](const Loops& outer) {
    return is_futile(outer, expressions_of(stage), stage.result);
  };
  const auto run = [&] {
    return builder.convert(run_detour(emission, detour, write_start(emission, stage), exits),
                           usual.dtype);
  };
  return builder.unless(Nest(emission, {}).evaluate(detour.is_taken).value, usual, run);
}

}  // namespace opwright::portable
