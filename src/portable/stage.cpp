#include "portable/stage.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "ir/traverse.h"
#include "portable/convolution.h"
#include "portable/dot.h"
#include "portable/sparse_products.h"
#include "portable/windows.h"

namespace opwright::portable {
namespace {

/// Up to so many taps, slices that fuse are faster than a convolution that has few features.
constexpr double kFewTaps = 64;
/// The most taps that become slices, rather than a gather of all the patches.
constexpr double kMostTaps = 256;
/// An index that takes more loads, as a search does, is stored. XLA would repeat it in each reader.
constexpr std::size_t kMostFusedLoads = 8;

/// The loops to unroll so that no window is left, shortest first. Nothing, if those are not
/// constant and few.
std::optional<Loops> taps_of(const Nest& nest, const Update& update) {
  const auto length = [](const Loop& loop) { return as_integer(loop.end).value_or(INT32_MAX); };
  Loops taps;
  for (Expr window : windows_in(nest, update)) {
    for (const Loop& tap : taps) window = substitute(window, tap.variable, 0);
    while (nest.variables_in({window}).size() > 1 && !nest.stride_of(window)) {
      taps.push_back(std::ranges::min(loops_used(nest.loops(), window), {}, length));
      if (constant_iterations(taps).value_or(INFINITY) > kMostTaps) return std::nullopt;
      window = substitute(window, taps.back().variable, 0);
    }
  }
  return taps;
}

/// An update at each iteration of some constant loops, in their order.
std::vector<Update> unrolled(const Update& update, const Loops& loops) {
  std::vector<Update> updates;
  const auto count = static_cast<std::int64_t>(constant_iterations(loops).value_or(0));
  for (std::int64_t number = 0; number < count; ++number) {
    Substitution at;
    Expr digits = number;
    for (const Loop& loop : std::views::reverse(loops)) {
      at.add(loop.variable, digits % loop.end);
      digits = digits / loop.end;
    }
    updates.push_back({at(update.index), at(update.value), at(update.guard)});
  }
  return updates;
}

/// Drops the tests that an index is inside the result, as an update outside it is dropped anyway.
Expr without_bounds_tests(Nest& nest, const Update& update, const Exprs& shape) {
  Facts facts = Facts(nest.emission().program).within(nest.loops());
  for (std::size_t k = 0; k < shape.size(); ++k) facts.assume(inside(update.index[k], shape[k]));
  Exprs terms = flatten(Op::And, update.guard);
  std::erase_if(terms, [&](const Expr& term) { return facts.proves(term); });
  return conjunction(terms);
}

/// The error of XLA's float32 convolution grows with the terms of each sum, of which a filter's
/// gradient may have millions. The products that stand in for it are summed in blocks.
bool is_too_deep_to_convolve(const Nest& nest, const Update& update) {
  constexpr double kMostTerms = 1 << 18;
  const Loops summed = loops_without(nest.loops(), nest.variables_in(update.index));
  return update.value->type == DType::Float32 &&
         constant_iterations(summed).value_or(0) > kMostTerms;
}

Value updated(Nest& nest, Value tensor, Reduction reduction, Update update);

Value updated_by_taps(Nest& nest, Value tensor, Reduction reduction, const Update& update,
                      const Loops& taps) {
  Nest rest(nest.emission(), loops_without(nest.loops(), variables_of(taps)));
  for (const Expr& load : loads_in({update.value})) {
    if (uses_any(load, variables_of(taps))) rest.pad_once(load, nest);
  }
  const auto with_taps = [&](Value sum, const Update& each, const Loops& loops) {
    for (const Update& tap : unrolled(each, loops))
      sum = updated(rest, std::move(sum), reduction, tap);
    return sum;
  };
  Exprs kept;
  for (const Expr& index : update.index)
    kept = joined({kept, without(nest.variables_in({index}), kept)});
  const Exprs apart = common(kept, variables_of(taps));
  if (apart.empty() || !windows_in(nest, {update.index, 0}).empty())
    return with_taps(std::move(tensor), update, taps);

  // Taps that have their own parts of the result are joined, and not each padded to the whole.
  Builder& builder = nest.builder();
  const Exprs place = without(kept, apart);
  const Value empty = builder.splat(identity_of(reduction, tensor.dtype), nest.extents_of(place));
  Values parts;
  for (const Update& part : unrolled({place, update.value, update.guard}, loops_of(taps, apart)))
    parts.push_back(with_taps(empty, part, loops_without(taps, apart)));
  const Exprs variables = joined({apart, place});
  const Value whole = builder.reshape(builder.stack(parts, 0), nest.extents_of(variables));
  return nest.combine_into(tensor, update.index, reduction, {whole, variables});
}

Value updated(Nest& nest, Value tensor, Reduction reduction, Update update) {
  for (Expr& index : update.index) index = nest.simplified(index);
  update.value = nest.simplified(update.value);
  update.guard = nest.simplified(without_bounds_tests(nest, update, tensor.shape));
  if (is_false(update.guard)) return tensor;

  const bool sums_floats = reduction == Reduction::Sum && is_float(tensor.dtype);
  const Target& target = nest.builder().target();
  const std::optional<Loops> taps = taps_of(nest, update);
  const bool has_taps = taps && !taps->empty();
  Emission& emission = nest.emission();
  const bool seeks_products = sums_floats && !emission.is_literal;
  if (seeks_products && !(has_taps && is_too_deep_to_convolve(nest, update))) {
    const bool has_few_taps = has_taps && estimate(*taps) <= kFewTaps && !target.has_fused_ops;
    if (std::optional<Value> result = as_convolution(nest, tensor, update, !has_few_taps))
      return *std::move(result);
  }
  if (has_taps) return updated_by_taps(nest, std::move(tensor), reduction, update, *taps);

  std::optional<Field> total = seeks_products ? as_dot(nest, update) : std::nullopt;
  if (!total && seeks_products && target.has_sparse_products) {
    if (std::optional<Value> result = as_sparse_product(nest, tensor, update))
      return *std::move(result);
    total = as_sampled_product(nest, update);
  }
  if (!total) emission.widest = std::max(emission.widest, estimate(nest.loops()));
  return total ? nest.combine_into(tensor, update.index, reduction, *total)
               : nest.apply(tensor, reduction, update);
}

}  // namespace

Value write_start(Emission& emission, const Compute& stage) {
  Nest elements(emission, axis_loops(emission.program, stage));
  return elements.aligned(elements.evaluate(elements.simplified(stage.init)), stage.axes);
}

Value write_segments(Emission& emission, TensorId result, const Segments& segments) {
  Builder& builder = emission.builder;
  const Loop& ranges = segments.ranges;
  const Expr length = emission.program.tensors[result].shape[0];
  const Expr place =
      select(lt(0, ranges.variable), minimum(maximum(segments.begin, 0), length), length);
  Nest nest(emission, {ranges});
  const Value places = nest.aligned(nest.evaluate(place), {ranges.variable});
  const Value marks = builder.scatter(Reduction::Sum, builder.splat(0, {length + 1}), places,
                                      builder.like(places, 1));
  emission.segment_counts[result] = ranges.end;
  return builder.op(Primitive::CumulativeSum, {builder.slice(marks, 0, 0, length)}, DType::Int64,
                    {length}, {{"most", builder.simplified(ranges.end)}});
}

Value write_sort(Emission& emission, const Sort& sort) {
  Builder& builder = emission.builder;
  const Exprs axes = axis_variables(emission.program.tensors[sort.result].shape.size());
  const Exprs shape =
      Nest(emission, axis_loops(emission.program, {.result = sort.result, .axes = axes}))
          .extents_of(axes);
  if (contains(shape, 0)) return builder.splat(0, shape);
  const Value& keys = emission.tensors.at(sort.keys);
  return builder.slice(builder.argsort(builder.convert(keys, widened(keys.dtype)), sort.descending),
                       Exprs(shape.size(), 0), shape, Axes(shape.size(), 1));
}

Value write_stage(Emission& emission, const Compute& stage) {
  Builder& builder = emission.builder;
  const Tensor& declared = emission.program.tensors[stage.result];
  Nest elements(emission, axis_loops(emission.program, stage));
  const Exprs shape = elements.extents_of(stage.axes);
  if (contains(shape, 0))
    return builder.convert(builder.splat(number(stage.init->type, 0), shape), declared.dtype);
  Value tensor = write_start(emission, stage);
  if (declared.dtype == DType::Int64 && loads_in({stage.init}).size() > kMostFusedLoads)
    tensor = builder.fenced(tensor);
  Nest iterations(emission, stage.loops);
  if (stage.updates.size() > 1) iterations.limit_sharing();
  if (!contains(iterations.extents_of(variables_of(stage.loops)), 0)) {
    for (const Update& update : stage.updates)
      tensor = updated(iterations, std::move(tensor), reduction_of(stage.combine), update);
  }
  return builder.convert(tensor, declared.dtype);
}

}  // namespace opwright::portable
