#include "portable/indexing.h"

#include "analysis/estimate.h"

namespace opwright::portable {
namespace {

using enum Primitive;

/// The most terms that a scatter adds to one element in float32.
constexpr std::int64_t kLongestRun = 256;
/// The errors of levels add up, so their runs are shorter.
constexpr std::int64_t kRun = 32;
constexpr int kMostLevels = 4;
/// From this width of a scatter's rows on, counting them costs less than adding them in float64.
constexpr std::int64_t kWideRow = 8;

/// Each index is at most one place outside its axis, so that no back end's arithmetic overflows.
Value index_vectors(Nest& nest, const Access& access, const Exprs& shape) {
  Values columns;
  for (std::size_t i = 0; i < access.indices.size(); ++i) {
    const Expr& index = access.indices[i];
    const Expr& size = shape[access.indexed[i]];
    const bool is_inside = nest.facts().proves(inside(index, size));
    columns.push_back(
        nest.aligned(nest.evaluate(is_inside ? index : minimum(maximum(index, -1), size)),
                     access.index_variables));
  }
  return nest.builder().stack(columns, std::ssize(access.index_variables));
}

Exprs sizes_at(const Exprs& shape, const Axes& axes) {
  return mapped(axes, [&](std::int64_t axis) { return shape[axis]; });
}

/// A tensor with some of its axes as one, whose indices are rows.
class Rows {
 public:
  /// The rows stand at `axis`, which is no later than the first of `merged`.
  Rows(Builder& builder, const Value& tensor, const Axes& merged, std::int64_t axis)
      : builder_(builder), order_(first_axes(tensor.shape.size())) {
    std::erase_if(order_, [&](std::int64_t k) { return contains(merged, k); });
    Exprs shape = sizes_at(tensor.shape, order_);
    shape.insert(shape.begin() + axis, product_of(sizes_at(tensor.shape, merged)));
    order_.insert(order_.begin() + axis, merged.begin(), merged.end());
    apart_ = sizes_at(tensor.shape, order_);
    value = builder.reshape(builder.transpose(tensor, order_), shape);
  }

  /// Another tensor like `value`, in the first one's shape.
  Value restored(const Value& rows) const {
    Axes inverse(order_.size());
    for (std::int64_t k = 0; k < std::ssize(order_); ++k) inverse[order_[k]] = k;
    return builder_.transpose(builder_.reshape(rows, apart_), inverse);
  }

  Value value;

 private:
  Builder& builder_;
  Axes order_;
  Exprs apart_;
};

/// The row at each iteration. Where an index is out of range, it is the one after the last if
/// `has_spare`, and else some other.
Value row_numbers(Nest& nest, const Access& access, const Exprs& shape, bool has_spare) {
  const Exprs sizes = sizes_at(shape, access.indexed);
  Expr row = 0;
  Expr within = boolean(true);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const Expr& index = access.indices[i];
    const Expr is_inside = nest.is_inside(index, sizes[i]);
    within = within & is_inside;
    const bool is_clamped = !has_spare && !is_true(is_inside);
    row = row * sizes[i] + (is_clamped ? minimum(maximum(index, 0), sizes[i] - 1) : index);
  }
  if (has_spare) row = select(within, row, nest.simplified(product_of(sizes)));
  return nest.builder().reshape(nest.aligned(nest.evaluate(row), access.index_variables),
                                {product_of(nest.extents_of(access.index_variables))});
}

bool may_miss(Nest& nest, const Access& access, const Exprs& sizes) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (!is_true(nest.is_inside(access.indices[i], sizes[i]))) return true;
  }
  return false;
}

Value with_more_rows(Builder& builder, const Value& rows, std::int64_t axis, const Expr& count) {
  std::vector<Padding> paddings(rows.shape.size());
  paddings[axis].high = count;
  return builder.pad(rows, number(widened(rows.dtype), 0), paddings);
}

/// Adds rows up by levels. In the order of their targets, the terms are cut into runs. Those of a
/// run that share the target of its first go to a row of their own, which is a term of the next
/// level. So no row is given more than a run at a time.
Value added_by_levels(Builder& b, const Value& target, const Value& rows, const Value& terms,
                      int levels = kMostLevels, bool is_sorted = false) {
  const Expr& count = rows.shape[0];
  if (levels == 0 || is_true(b.simplified(le(count, kRun))))
    return b.scatter(Reduction::Sum, target, rows, terms);
  const Value order = b.argsort(rows, false);
  const Value sorted = is_sorted ? rows : b.gather(rows, order, 0);
  // A tracer would fix a size that is 1 in its example, so one that is unknown has runs to spare.
  const Expr runs = as_integer(count) ? ceil_div(count, kRun) : (count / kRun) + 2;
  const Value starts = b.map(Multiply, {b.iota(runs), b.splat(kRun, {runs})});
  const Value heads = b.gather(sorted, b.map(Minimum, {starts, b.splat(count - 1, {runs})}), 0);
  const Value run = b.map(FloorDivide, {b.iota(count), b.like(rows, kRun)});
  Value places = b.select(b.map(Equal, {sorted, b.gather(heads, run, 0)}),
                          b.map(Add, {run, b.splat(target.shape[0], {count})}), sorted);
  if (!is_sorted) places = b.scatter(Reduction::Sum, b.like(rows, 0), order, places);
  const Value sums = b.scatter(Reduction::Sum, with_more_rows(b, target, 0, runs), places, terms);
  return added_by_levels(b, b.slice(sums, 0, 0, target.shape[0]), heads,
                         b.slice(sums, 0, target.shape[0], runs), levels - 1, true);
}

class Scattering {
 public:
  Scattering(Nest& nest, const Value& target, const Access& access,
             std::optional<Reduction> reduction, const Value& part)
      : nest_(nest),
        b_(nest.builder()),
        target_(target),
        access_(access),
        reduction_(reduction),
        part_(part),
        places_(sizes_at(target.shape, access.indexed)),
        has_spare_(may_miss(nest, access, places_)),
        indices_(b_.target().is_xla ? index_vectors(nest, access, target.shape)
                                    : row_numbers(nest, access, target.shape, has_spare_)) {
    // Iterations that differ in a variable which is itself an index write different elements.
    const Exprs colliding = without(access.index_variables, access.indices);
    most_terms_ = as_integer(product_of(nest.extents_of(colliding))).value_or(INT64_MAX);
  }

  Value result() const {
    if (reduction_ != Reduction::Sum || target_.dtype != DType::Float32 ||
        most_terms_ <= kLongestRun)
      return in(target_.dtype);
    const Target& host = b_.target();
    const Expr width = product_of(sizes_at(part_.shape, access_.whole));
    if (host.has_float64 && as_integer(width).value_or(INT64_MAX) < kWideRow)
      return in(DType::Float64);
    if (!host.has_control_flow) return in(DType::Float32, true);
    return b_.branch(
        is_long(), [&] { return host.has_float64 ? in(DType::Float64) : in(DType::Float32, true); },
        [&] { return in(DType::Float32); });
  }

 private:
  Value in(DType type, bool by_levels = false) const {
    const Value start = b_.convert(target_, type);
    const Value terms = b_.convert(part_, type);
    if (!b_.target().is_xla) return b_.convert(by_rows(start, terms, by_levels), target_.dtype);
    const Value result =
        b_.scatter_slices(reduction_, start, indices_, terms, access_.indexed, access_.whole);
    // XLA would make whatever is added to the result the start of the scatter.
    const bool is_ordered = reduction_ == Reduction::Sum && is_float(type) && most_terms_ > 1;
    return b_.convert(is_ordered ? b_.barrier(result) : result, target_.dtype);
  }

  /// A spare row takes the updates that are out of range.
  Value by_rows(const Value& start, const Value& terms, bool by_levels) const {
    Axes iterations = first_axes(access_.index_variables.size());
    for (std::int64_t& axis : iterations) axis += access_.indexed.front();
    const Rows rows(b_, start, access_.indexed, 0);
    const Value updates = Rows(b_, terms, iterations, 0).value;
    const Value room = with_more_rows(b_, rows.value, 0, has_spare_ ? 1 : 0);
    const Value result = by_levels ? added_by_levels(b_, room, indices_, updates)
                                   : b_.scatter(reduction_, room, indices_, updates);
    return rows.restored(b_.slice(result, 0, 0, rows.value.shape[0]));
  }

  Value is_long() const {
    if (!b_.target().is_xla) return has_long_run(b_, indices_, product_of(places_));
    const Axes all = first_axes(places_.size());
    const Value ones = b_.splat(1, nest_.extents_of(access_.index_variables));
    const Value counts =
        b_.scatter_slices(Reduction::Sum, b_.splat(0, places_), indices_, ones, all, {});
    return b_.map(Greater, {b_.reduce(Reduction::Max, counts, all), b_.constant(kLongestRun)});
  }

  Nest& nest_;
  Builder& b_;
  const Value& target_;
  const Access& access_;
  std::optional<Reduction> reduction_;
  const Value& part_;
  /// The sizes of the indexed axes.
  Exprs places_;
  bool has_spare_;
  Value indices_;
  std::int64_t most_terms_ = 0;
};

}  // namespace

Values starts_of(Nest& nest, const Access& access, std::size_t rank) {
  Values starts(rank, nest.builder().constant(0));
  for (std::size_t i = 0; i < access.indices.size(); ++i)
    starts[access.indexed[i]] = nest.evaluate(access.indices[i]).value;
  return starts;
}

Value sliced_at(Builder& b, const Value& source, const Axes& indexed, Values starts) {
  Exprs shape = source.shape;
  Values columns;
  for (const std::int64_t axis : indexed) {
    shape[axis] = 1;
    columns.push_back(starts[axis]);
  }
  if (is_fixed(shape) && !contains(source.shape, 0)) {
    starts.insert(starts.begin(), source);
    return b.op(DynamicSlice, starts, source.dtype, shape);
  }
  if (indexed.empty()) return source;
  const Axes whole = without(first_axes(shape.size()), indexed);
  return b.reshape(b.gather_slices(source, b.stack(columns, 0), indexed, first_axes(whole.size()),
                                   sizes_at(shape, whole)),
                   shape);
}

Value gathered(Nest& nest, const Value& source, const Access& access, Expr& within) {
  Builder& b = nest.builder();
  if (b.target().is_xla) {
    if (!nest.emission().program.steps.empty() && access.index_variables.empty()) {
      const Values starts = starts_of(nest, access, source.shape.size());
      return b.reshape(sliced_at(b, source, access.indexed, starts), access.shape);
    }
    return b.gather_slices(source, index_vectors(nest, access, source.shape), access.indexed,
                           access.whole, access.shape);
  }
  if (contains(source.shape, 0)) return b.like({-1, source.dtype, access.shape}, 0);
  // To copy a small source, with a row of zeros, costs less than to mask what is read of it.
  const bool has_spare =
      !is_true(within) && estimate_elements(source.shape) <= estimate_elements(access.shape);
  const std::int64_t axis = access.indexed.front();
  const Value rows =
      with_more_rows(b, Rows(b, source, access.indexed, axis).value, axis, has_spare ? 1 : 0);
  if (has_spare) within = boolean(true);
  return b.reshape(b.gather(rows, row_numbers(nest, access, source.shape, has_spare), axis),
                   access.shape);
}

Value has_long_run(Builder& b, const Value& rows, const Expr& count) {
  if (is_true(b.simplified(le(rows.shape[0], kLongestRun)))) return b.constant(boolean(false));
  const Value counts = b.scatter(Reduction::Sum, b.splat(0, {count + 1}), rows, b.like(rows, 1));
  return b.map(Greater, {b.reduce(Reduction::Max, b.slice(counts, 0, 0, count), {0}),
                         b.constant(kLongestRun)});
}

Value scattered(Nest& nest, const Value& target, const Access& access,
                std::optional<Reduction> reduction, const Value& part) {
  if (contains(target.shape, 0) || contains(part.shape, 0)) return target;
  return Scattering(nest, target, access, reduction, part).result();
}

}  // namespace opwright::portable
