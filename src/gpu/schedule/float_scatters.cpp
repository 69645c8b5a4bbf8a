#include "gpu/schedule/float_scatters.h"

#include <algorithm>
#include <cmath>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "gpu/schedule/stage_nests.h"

namespace opwright::gpu {
namespace {

/// With shorter rows, counting the terms costs nearly as much as adding them.
constexpr std::int64_t kShortestRow = 4;

Expr wide(const Expr& e) {
  return cast(DType::Float64, e);
}

Expr wide(double value) {
  return number(DType::Float64, value);
}

class Scatter {
 public:
  Scatter(Context& context, const Compute& stage, Nest atomics)
      : context_(context),
        program_(context.program),
        stage_(stage),
        result_(program_.tensors[stage.result]),
        atomics_(std::move(atomics)) {
    for (std::size_t axis = 0; axis < result_.shape.size(); ++axis)
      (is_along_row(axis) ? along_ : across_).push_back(axis);
  }

  FloatScatter lowered() && {
    if (context_.settings.is_deterministic) return {false, exactly()};
    if (result_.dtype == DType::Float64 || has_few_terms()) return {true, {atomics_}};
    const Expr row = product_of(picked(result_.shape, along_));
    if (context_.holds(le(kShortestRow, row) &
                       le(context_.grains.large_scatter, product_of(result_.shape))))
      return {true, by_heat()};
    return {false, widely()};
  }

 private:
  using Axes = std::vector<std::size_t>;

  static Exprs picked(const Exprs& list, const Axes& axes) {
    return mapped(axes, [&](std::size_t axis) { return list[axis]; });
  }

  /// Whether a loop walks along an axis, and has no say in which row is written.
  bool is_along_row(std::size_t axis) const {
    const Expr& walker = atomics_.writes[0].index[axis];
    if (walker->op != Op::Variable || bounds_use(atomics_.kept, walker)) return false;
    return std::ranges::all_of(atomics_.writes, [&](const Write& write) {
      return write.index[axis] == walker && std::ranges::count_if(write.index, [&](const Expr& e) {
                                              return uses(e, walker);
                                            }) == 1;
    });
  }

  /// Whether the index tells all loops apart, but for some that run only a few times.
  bool has_few_terms() const {
    const Facts facts = Facts(program_).within(atomics_.kept);
    Loops unknown = atomics_.kept;
    std::erase_if(unknown, [](const Loop& loop) { return constant_extent(loop).has_value(); });
    Expr terms = 0;
    for (const Write& write : atomics_.writes) {
      const Exprs apart = determined_variables(facts, unknown, {&write.index, 1});
      // Loops of a constant length were held still, so they count in full unless they stand alone.
      terms = terms + iterations_of(loops_without(atomics_.kept, joined({apart, write.index})));
    }
    return context_.holds(le(terms, context_.grains.longest_run));
  }

  /// Declares a tensor of zeros, which are only written where `guard` holds.
  TensorId zeros(std::string name, DType dtype, const Axes& axes, const Expr& guard) {
    const TensorId tensor =
        program_.declare(result_.name + "_" + std::move(name), dtype, picked(result_.shape, axes));
    nests_.push_back(pointwise_nest(program_, tensor, picked(stage_.axes, axes),
                                    number(widened(dtype), 0), stage_.span));
    nests_.back().writes[0].guard = guard;
    return tensor;
  }

  TensorId zeros(std::string name, DType dtype, const Expr& guard = boolean(true)) {
    Axes all(result_.shape.size());
    for (std::size_t axis = 0; axis < all.size(); ++axis) all[axis] = axis;
    return zeros(std::move(name), dtype, all, guard);
  }

  /// Gives the most terms that the element at an index can get. Guards count as true.
  std::function<Expr(const Exprs&)> count_terms() {
    const TensorId counts = zeros("terms", DType::Int64, across_, boolean(true));
    Nest& nest = nests_.emplace_back(
        Nest{.kept = loops_without(atomics_.kept, picked(atomics_.writes[0].index, along_)),
             .span = stage_.span});
    for (const Write& write : atomics_.writes)
      nest.writes.push_back({counts, picked(write.index, across_), 1, boolean(true), Combine::Add});
    return [this, counts](const Exprs& index) {
      return program_.load(counts, picked(index, across_));
    };
  }

  /// Appends the atomics, with what `rewrite` gives in place of each write.
  void scatter(const std::function<std::vector<Write>(const Write&)>& rewrite) {
    Nest& nest = nests_.emplace_back(atomics_);
    nest.writes.clear();
    for (const Write& write : atomics_.writes) append(nest.writes, rewrite(write));
  }

  std::vector<Nest> finished(const Expr& sum) {
    const Expr total = cast(result_.dtype, combined(Combine::Add, wide(stage_.init), sum));
    nests_.push_back(pointwise_nest(program_, stage_.result, stage_.axes, total, stage_.span));
    return std::move(nests_);
  }

  std::vector<Nest> widely() {
    const TensorId sums = zeros("wide", DType::Float64);
    scatter([&](const Write& w) {
      return std::vector<Write>{{sums, w.index, wide(w.value), w.guard, Combine::Add}};
    });
    return finished(program_.load(sums, stage_.axes));
  }

  /// The float64 tensor is only touched in the hot rows.
  std::vector<Nest> by_heat() {
    const auto terms = count_terms();
    const auto is_hot = [&](const Exprs& index) {
      return lt(context_.grains.longest_run, terms(index));
    };
    const Expr is_hot_here = is_hot(stage_.axes);
    const TensorId sums = zeros("hot", DType::Float64, is_hot_here);
    scatter([&](const Write& w) {
      return std::vector<Write>{
          {w.tensor, w.index, w.value, w.guard & ~is_hot(w.index), Combine::Add},
          {sums, w.index, wide(w.value), w.guard & is_hot(w.index), Combine::Add}};
    });
    const Expr sum = select(is_hot_here, program_.load(sums, stage_.axes), wide(0));
    nests_.push_back(pointwise_nest(program_, stage_.result, stage_.axes, {}, stage_.span));
    nests_.back().writes = {
        {stage_.result, stage_.axes, cast(result_.dtype, sum), is_hot_here, Combine::Add}};
    return std::move(nests_);
  }

  /// `(big + x) - big` rounds `x` to the spacing of the numbers near `big`. If `big` is well above
  /// any partial sum, those are all multiples of that spacing, and so exact. What the rounding left
  /// is summed in the same way. With n terms, the error is within n^3 * 2^-100 of the largest.
  std::vector<Nest> exactly() {
    const auto terms = count_terms();
    const TensorId largest = zeros("largest", result_.dtype);
    scatter([&](const Write& w) {
      return std::vector<Write>{
          {largest, w.index, make(Op::Abs, {w.value}), w.guard, Combine::Max}};
    });
    const TensorId high = zeros("high", DType::Float64);
    const TensorId low = zeros("low", DType::Float64);
    scatter([&](const Write& w) {
      const Expr count = wide(terms(w.index));
      const Expr big = wide(program_.load(largest, w.index)) * count * wide(4);
      const Expr smaller = big * wide(0x1p-50) * count;
      const Expr is_finite = lt(big, wide(0x1p1023));
      const Expr x = wide(w.value);
      const Expr head = (big + x) - big;
      const Expr tail = (smaller + (x - head)) - smaller;
      return std::vector<Write>{{high, w.index, select(is_finite, head, x), w.guard, Combine::Add},
                                {low, w.index, tail, w.guard & is_finite, Combine::Add}};
    });
    return finished(program_.load(high, stage_.axes) + program_.load(low, stage_.axes));
  }

  Context& context_;
  Program& program_;
  const Compute& stage_;
  Tensor result_;
  Nest atomics_;
  /// The axes within a row, and those that name it.
  Axes along_;
  Axes across_;
  std::vector<Nest> nests_;
};

}  // namespace

FloatScatter sum_floats(Context& context, const Compute& stage, Nest atomics) {
  return Scatter(context, stage, std::move(atomics)).lowered();
}

}  // namespace opwright::gpu
