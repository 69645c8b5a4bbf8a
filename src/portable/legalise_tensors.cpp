#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "analysis/variables.h"
#include "portable/legalise.h"
#include "portable/replay.h"

namespace opwright::portable {
namespace {

using enum Primitive;

/// The runtimes add a sum's terms one by one. So many in a row keep float32 accurate.
constexpr std::int64_t kLongestSerialSum = 1024;
constexpr std::int64_t kBlock = 256;
constexpr int kOpsetOfScatteredSums = 16;
constexpr int kOpsetOfScatteredExtremes = 18;

class TensorRules {
 public:
  explicit TensorRules(Builder& builder) : b_(builder), library_(builder.target().library) {}

  Value operator()(const Instruction& old, const Values& x) {
    switch (old.primitive) {
      case Reduce: return reduced(*old.kind(), x[0], old.integers("axes"));
      case Scatter: return scattered(old.kind(), x[0], x[1], x[2]);
      case Argsort: return sorted(x[0], old.integer("descending") != 0);
      case Matmul: return multiplied(old, x);
      case Convolution: return convolved(old, x[0], x[1]);
      default: return copy(b_, old, x);
    }
  }

 private:
  Value like(const Value& model, double value) { return b_.scalar(model.dtype, value); }

  /// A vector, to broadcast along the first axis of the model.
  Value column(const Value& vector, const Value& model) {
    Exprs shape(model.shape.size(), 1);
    shape[0] = vector.shape[0];
    return b_.reshape(vector, shape);
  }

  bool is_at_most(const Expr& size, std::int64_t limit) const {
    return is_true(b_.simplified(le(size, limit)));
  }

  Value reduced(Reduction kind, const Value& x, const Axes& axes) {
    if (x.dtype == DType::Float32 && kind == Reduction::Sum) return summed(x, axes);
    if (library_ != Library::Onnx || is_float(x.dtype)) return b_.reduce(kind, x, axes);
    if (x.dtype == DType::Bool) {
      const bool is_any = kind == Reduction::Sum || kind == Reduction::Max;
      const Value extreme =
          b_.reduce(is_any ? Reduction::Max : Reduction::Min, b_.convert(x, DType::Int32), axes);
      return b_.map(Greater, {extreme, like(extreme, 0)});
    }
    return kind >= Reduction::Max ? b_.reduce(kind, x, axes) : reduced_exactly(kind, x, axes);
  }

  /// One axis at a time, and a long one in float64 or else in blocks.
  Value summed(Value x, const Axes& axes) {
    const Exprs lengths = mapped(axes, [&](std::int64_t axis) { return x.shape[axis]; });
    if (is_at_most(product_of(lengths), kLongestSerialSum))
      return b_.reduce(Reduction::Sum, x, axes);
    for (const std::int64_t axis : std::views::reverse(axes)) {
      if (!is_at_most(x.shape[axis], kLongestSerialSum)) {
        x = b_.target().has_float64 ? b_.convert(x, DType::Float64)
                                    : by_blocks(by_blocks(x, axis), axis);
      }
      x = b_.reduce(Reduction::Sum, x, {axis});
    }
    return b_.convert(x, DType::Float32);
  }

  /// Shortens a long axis, by summing blocks of it.
  Value by_blocks(const Value& x, std::int64_t axis) {
    if (is_at_most(x.shape[axis], kLongestSerialSum)) return x;
    const Expr count = ceil_div(x.shape[axis], kBlock);
    const Expr length = minimum(x.shape[axis], kBlock);
    std::vector<Padding> paddings(x.shape.size());
    paddings[axis].high = count * length - x.shape[axis];
    Exprs shape = x.shape;
    shape[axis] = count;
    shape.insert(shape.begin() + axis + 1, length);
    const Value blocks = b_.reshape(b_.pad(x, number(x.dtype, 0), paddings), shape);
    return b_.reduce(Reduction::Sum, blocks, {axis + 1});
  }

  /// ONNX Runtime takes sums and products of integers in float64, and saturates.
  Value reduced_exactly(Reduction kind, const Value& x, const Axes& axes) {
    const Exprs shape = b_.reduce(kind, x, axes).shape;
    Axes order;
    std::ranges::copy_if(first_axes(x.shape.size()), std::back_inserter(order),
                         [&](std::int64_t axis) { return !contains(axes, axis); });
    Expr length = 1;
    for (const std::int64_t axis : axes) {
      order.push_back(axis);
      length = length * x.shape[axis];
    }
    const Value rows = b_.reshape(b_.transpose(x, order), {product_of(shape), length});
    const auto ones = [&](const Expr& count) { return b_.like({-1, x.dtype, {count, 1}}, 1); };
    if (kind == Reduction::Sum)
      return b_.reshape(b_.matmul(rows, ones(length), false, false), shape);
    const Value product = b_.loop(
        b_.constant(0), ones(rows.shape[0]),
        [&](const Value& k, const Value&) { return b_.map(Less, {k, b_.constant(length)}); },
        [&](const Value& k, const Value& state) {
          return b_.map(Multiply, {state, b_.gather(rows, b_.reshape(k, {1}), 1)});
        });
    return b_.reshape(product, shape);
  }

  /// LiteRT's built-in products and convolutions give the largest float in place of infinity.
  Value unclamped(const Value& x) {
    if (library_ != Library::LiteRt || !is_float(x.dtype)) return x;
    const Value is_finite =
        b_.map(Less, {b_.map(Abs, {x}), like(x, std::numeric_limits<float>::max())});
    return b_.select(is_finite, x, b_.map(Add, {x, x}));
  }

  /// LiteRT's converter may fuse away the reshape that makes a vector a matrix, and then fail.
  Value multiplied(const Instruction& old, Values x) {
    const Exprs& shape = old.result.shape;
    const std::int64_t last = old.result.rank() - 1;
    if (library_ != Library::LiteRt) return copy(b_, old, x);
    if (shape[last - 1] != 1 && shape[last] != 1) return unclamped(copy(b_, old, x));
    Axes swap = first_axes(shape.size());
    std::swap(swap[last - 1], swap[last]);
    if (old.integer("transpose_a") != 0) x[0] = b_.transpose(x[0], swap);
    if (old.integer("transpose_b") == 0) x[1] = b_.transpose(x[1], swap);
    return b_.reshape(summed(b_.map(Multiply, x), {last}), shape);
  }

  /// TensorFlow and LiteRT sort only by `top_k`.
  Value sorted(const Value& keys, bool descending) {
    if (descending || library_ == Library::Onnx) return b_.argsort(keys, descending);
    return b_.argsort(
        is_float(keys.dtype) ? b_.map(Negate, {keys}) : b_.map(Subtract, {like(keys, -1), keys}),
        true);
  }

  bool has_scatter(Reduction kind, DType dtype) const {
    if (library_ == Library::LiteRt) return kind == Reduction::Sum || dtype != DType::Int64;
    const int first = kind >= Reduction::Max ? kOpsetOfScatteredExtremes : kOpsetOfScatteredSums;
    return library_ != Library::Onnx || b_.target().opset >= first;
  }

  Value scattered(std::optional<Reduction> kind, const Value& target, const Value& indices,
                  const Value& updates) {
    if (!kind && library_ == Library::LiteRt) return assigned(target, indices, updates);
    if (kind && !has_scatter(*kind, target.dtype)) return by_scan(*kind, target, indices, updates);
    const Value plain = b_.scatter(kind, target, indices, updates);
    if (library_ != Library::LiteRt || kind < Reduction::Max || !is_float(target.dtype))
      return plain;
    // Its extremes start from the farthest finite number.
    const Value counts = b_.map(NotEqual, {updates, b_.constant(identity_of(*kind, target.dtype))});
    const Value hits = b_.scatter(Reduction::Sum, b_.like({-1, DType::Int32, target.shape}, 0),
                                  indices, b_.convert(counts, DType::Int32));
    return b_.select(b_.map(Greater, {hits, like(hits, 0)}), plain, target);
  }

  /// Each row looks up an update that names it.
  Value assigned(const Value& target, const Value& indices, const Value& updates) {
    if (indices.shape[0] == 1) {
      const Value is_hit = b_.map(Equal, {b_.iota(target.shape[0], indices.dtype), indices});
      return b_.select(column(is_hit, target), updates, target);
    }
    const Value writer =
        b_.scatter(Reduction::Max, b_.like({-1, DType::Int32, {target.shape[0]}}, -1), indices,
                   b_.iota(indices.shape[0], DType::Int32));
    const Value found = b_.map(Maximum, {writer, like(writer, 0)});
    return b_.select(column(b_.map(Equal, {writer, found}), target), b_.gather(updates, found, 0),
                     target);
  }

  /// Sorts the updates by their rows, so that the last of each row's scan is its total.
  Value by_scan(Reduction kind, const Value& target, const Value& indices, const Value& updates) {
    const Expr& count = indices.shape[0];
    const Value order = sorted(indices, false);
    const Value rows = b_.convert(b_.gather(indices, order, 0), DType::Int64);
    const Value totals = scanned(kind, rows, b_.gather(updates, order, 0));
    const Value next = b_.slice(b_.pad(rows, -1, {{0, 1}}), 0, 1, count);
    // A spare row takes all but the last of each.
    const Value places = b_.select(b_.map(Equal, {rows, next}), b_.constant(target.shape[0]), rows);
    const Value ends = b_.scatter(
        library_ == Library::Onnx ? std::nullopt : std::optional(Reduction::Sum),
        b_.splat(0, {target.shape[0] + 1}), places, b_.map(Add, {b_.iota(count), like(rows, 1)}));
    const Value end = b_.slice(ends, 0, 0, target.shape[0]);
    const Value last = b_.map(Maximum, {b_.map(Subtract, {end, like(end, 1)}), like(end, 0)});
    return b_.select(column(b_.map(Greater, {end, like(end, 0)}), target),
                     b_.join(kind, target, b_.gather(totals, last, 0)), target);
  }

  /// An inclusive scan within each run of equal `rows`, by distances that double.
  Value scanned(Reduction kind, const Value& rows, Value terms) {
    const Expr& count = rows.shape[0];
    const auto step = [&](const Value& distance, const Value& state) {
      const Value behind = b_.map(Subtract, {b_.iota(count), distance});
      const Value from = b_.map(Maximum, {behind, like(rows, 0)});
      const Value joins = b_.map(
          And, {b_.map(Equal, {behind, from}), b_.map(Equal, {b_.gather(rows, from, 0), rows})});
      return b_.select(column(joins, state), b_.join(kind, b_.gather(state, from, 0), state),
                       state);
    };
    if (const std::optional<std::int64_t> known = as_integer(count)) {
      for (std::int64_t distance = 1; distance < *known; distance *= 2)
        terms = step(b_.constant(distance), terms);
      return terms;
    }
    const Value powers = powers_of_two(b_);
    const auto distance = [&](const Value& k) {
      return b_.reshape(b_.gather(powers, b_.reshape(k, {1}), 0), {});
    };
    return b_.loop(
        b_.constant(0), terms,
        [&](const Value& k, const Value&) {
          return b_.map(Less, {distance(k), b_.constant(count)});
        },
        [&](const Value& k, const Value& state) { return step(distance(k), state); });
  }

  bool has_convolution(const Instruction& old, const Value& kernel) const {
    if (kernel.dtype != DType::Float32) return false;
    if (library_ == Library::Onnx) return true;
    const bool is_plain =
        old.integer("groups") == 1 &&
        std::ranges::all_of(old.sizes("dilations"), [](const Expr& e) { return e == 1; });
    return is_fixed(kernel.shape) && (kernel.rank() < 5 || is_plain);
  }

  Value convolved(const Instruction& old, const Value& image, const Value& kernel) {
    if (has_convolution(old, kernel)) return unclamped(copy(b_, old, {image, kernel}));
    const std::int64_t spatial = image.rank() - 2;
    std::vector<Padding> paddings(image.shape.size());
    for (std::int64_t k = 0; k < spatial; ++k)
      paddings[k + 1] = {old.sizes("low")[k], old.sizes("high")[k]};
    Value patches = b_.pad(image, number(image.dtype, 0), paddings);
    const auto steps = [&](const Expr& count, const Expr& length, const Exprs& shape) {
      return b_.reshape(b_.map(Multiply, {b_.iota(count), b_.constant(length)}), shape);
    };
    // [N, P0, R0, P1, R1, ..., groups, C] becomes [groups, N, P0, P1, ..., R0, R1, ..., C].
    Exprs shape = {image.shape[0]};
    Axes order = {(2 * spatial) + 1, 0};
    for (std::int64_t k = 0; k < spatial; ++k) {
      const Expr& places = old.result.shape[k + 1];
      const Expr& taps = kernel.shape[k];
      const Value index = b_.map(Add, {steps(places, old.sizes("strides")[k], {places, 1}),
                                       steps(taps, old.sizes("dilations")[k], {1, taps})});
      patches = b_.gather(patches, b_.reshape(index, {places * taps}), k + 1);
      shape = joined({shape, {places, taps}});
      order.push_back((2 * k) + 1);
    }
    for (std::int64_t k = 0; k <= spatial; ++k) order.push_back((2 * k) + 2);
    const Expr groups = old.integer("groups");
    const Expr depth = product_of(std::span(kernel.shape).first(spatial + 1));
    const Expr count = product_of(std::span(old.result.shape).first(spatial + 1));
    patches =
        b_.transpose(b_.reshape(patches, joined({shape, {groups, kernel.shape[spatial]}})), order);
    const Value filters = b_.reshape(kernel, {depth, groups, kernel.shape.back() / groups});
    const Value product = b_.matmul(b_.reshape(patches, {groups, count, depth}),
                                    b_.transpose(filters, {1, 0, 2}), false, false);
    return b_.reshape(b_.transpose(product, {1, 0, 2}), old.result.shape);
  }

  Builder& b_;
  Library library_;
};

}  // namespace

Region legalise_tensors(const Region& body, Builder builder) {
  return replay(body, builder, TensorRules(builder));
}

}  // namespace opwright::portable
