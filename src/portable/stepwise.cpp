#include "portable/stepwise.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "portable/indexing.h"
#include "portable/windows.h"

namespace opwright::portable {
namespace {

/// A nest of `while` ops. Within them, each loop's variable is a symbol.
struct Steps {
  Loops loops;
  std::function<Value(Emission& emission, const Value& state)> step;
  TensorId result = -1;
  EarlyExit exits;

  Value run(Emission emission, const Value& start, std::size_t depth = 0) const {
    if (depth == loops.size()) return step(emission, start);
    const Loop& loop = loops[depth];
    Builder& builder = emission.builder;
    Nest bounds(emission, {});
    const Value end = bounds.evaluate(loop.end).value;
    const auto proceeds = [&](const Value& counter, const Value& state) {
      Value is_within = builder.map(Primitive::Less, {counter, end});
      if (!exits || is_size(loop.extent(), emission.sizes)) return is_within;
      Emission inside = emission;
      inside.tensors[result] = state;
      const Expr leaves = exits({loops.begin(), loops.begin() + static_cast<int>(depth)});
      return builder.map(Primitive::And, {is_within, Nest(inside, {}).evaluate(~leaves).value});
    };
    const auto body = [&](const Value& counter, const Value& state) {
      Emission inside = emission;
      inside.symbols[loop.variable] = counter;
      return run(std::move(inside), state, depth + 1);
    };
    return builder.loop(bounds.evaluate(loop.begin).value, start, proceeds, body);
  }
};

/// For a nest with no loops.
Value assigned(Nest& nest, const Value& tensor, const Update& update) {
  Builder& builder = nest.builder();
  const Value value = nest.evaluate(update.value).value;
  if (update.index.empty()) return builder.select(nest.evaluate(update.guard).value, value, tensor);
  const Expr is_stored = update.guard & inside_all(update.index, tensor.shape);
  Access access{.indexed = first_axes(update.index.size())};
  for (const Expr& index : update.index) access.indices.push_back(select(is_stored, index, -1));
  return scattered(nest, tensor, access, std::nullopt, value);
}

/// The error of a float32 sum would grow with the number of steps.
DType accumulator_of(std::optional<Reduction> reduction, DType type) {
  return reduction == Reduction::Sum && type == DType::Float32 ? DType::Float64 : type;
}

/// The loops that can stay axes of a tensor: those of the largest operand, or of the result,
/// without the taps of windows.
Loops loops_to_keep(const Nest& nest, const Update& update) {
  Loops loops = nest.loops();
  for (const Expr& window : windows_within(nest, update)) {
    for (Loops used; (used = loops_used(loops, window)).size() > 1;)
      loops = loops_without(
          loops,
          {std::ranges::min(used, {}, [](const Loop& loop) { return estimate(loop); }).variable});
  }
  Loops largest = loops_of(loops, variables_in(loops, update.index));
  for (const Expr& load : loads_in({update.value, update.guard})) {
    const Loops own = loops_used(loops, load);
    if (estimate(own) > estimate(largest)) largest = own;
  }
  return largest;
}

}  // namespace

Value run_detour(const Emission& emission, const Detour& detour, const Value& start,
                 const EarlyExit& exits) {
  const Compute& stage = detour.stage;
  const bool keeps_axes =
      detour.reduction && std::ranges::none_of(expressions_of(stage), has_reduce);
  Loops stepped = stage.loops;
  while (keeps_axes && !stepped.empty() && stepped.back().begin == 0 &&
         is_size(stepped.back().end, emission.sizes))
    stepped.pop_back();
  Loops kept = loops_without(stage.loops, variables_of(stepped));
  if (contains(extents_of(kept), 0) || contains(start.shape, 0)) return start;
  // The nest of a fallback is far larger than any of its tensors.
  if (are_static(stage.loops, stage.loops)) {
    Emission outside = emission;
    kept = loops_to_keep(Nest(outside, kept), stage.updates[0]);
    stepped = loops_without(stage.loops, variables_of(kept));
  }

  const auto step = [&](Emission& inside, Value tensor) {
    Nest nest(inside, kept);
    for (const Update& update : stage.updates) {
      tensor = detour.reduction ? nest.apply(tensor, *detour.reduction, update)
                                : assigned(nest, tensor, update);
    }
    return tensor;
  };
  Builder& builder = emission.builder;
  const Value wide = builder.convert(start, accumulator_of(detour.reduction, start.dtype));
  return builder.convert(Steps{stepped, step, stage.result, exits}.run(emission, wide),
                         start.dtype);
}

Value sum_as_written(const Emission& emission, const Compute& stage, const Exprs& shape) {
  Emission outside = emission;
  const DType type = stage.init->type;
  Value total = emission.builder.splat(number(accumulator_of(Reduction::Sum, type), 0), shape);
  for (const Update& update : stage.updates) {
    const Loops kept = loops_to_keep(Nest(outside, stage.loops), update);
    const auto step = [&](Emission& inside, const Value& tensor) {
      return Nest(inside, kept).apply(tensor, Reduction::Sum, update);
    };
    total = Steps{loops_without(stage.loops, variables_of(kept)), step}.run(emission, total);
  }
  return emission.builder.convert(total, type);
}

Value reduce_stepwise(const Emission& emission, const Expr& reduction) {
  Builder& builder = emission.builder;
  const auto step = [&](Emission& inside, const Value& total) {
    return Nest(inside, {}).apply(total, reduction->reduction, {{}, reduction[4], reduction[3]});
  };
  const Value start = builder.constant(
      identity_of(reduction->reduction, accumulator_of(reduction->reduction, reduction->type)));
  const Steps steps{{{reduction[0], reduction[1], reduction[2]}}, step};
  return builder.convert(steps.run(emission, start), reduction->type);
}

}  // namespace opwright::portable
