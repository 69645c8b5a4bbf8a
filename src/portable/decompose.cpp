#include "portable/decompose.h"

#include <algorithm>
#include <cmath>

#include "analysis/variables.h"
#include "portable/replay.h"

namespace opwright::portable {
namespace {

using enum Primitive;

/// Its operands are *compact*: of rank 0, or with size 1 along the axes that they are broadcast on.
class Decomposer {
 public:
  explicit Decomposer(Builder& builder) : b_(builder) {}

  Value operator()(const Instruction& old, const Values& operands) {
    if (is_elementwise(old.primitive)) return elementwise(old, operands);
    if (operands.empty()) return copy(b_, old, {});
    if (contains(old.result.shape, 0)) return b_.scalar(old.result.dtype, 0);
    const Value& x = operands[0];
    switch (old.primitive) {
      case Broadcast: return x.shape.empty() ? x : widened_rank(old, x);
      case Transpose: return x.shape.empty() ? x : transposed(x, old.integers("order"));
      case Reshape:
      case Reverse:
      case Slice:
        if (x.shape.empty()) return x;
        break;
      default: break;
    }
    Values whole;
    for (std::size_t i = 0; i < operands.size(); ++i)
      whole.push_back(b_.expand(operands[i], old.operands[i].shape));
    return on_whole(old, whole);
  }

 private:
  Value on_whole(const Instruction& old, const Values& x) {
    switch (old.primitive) {
      case Reshape: return b_.reshape(x[0], old.result.shape);
      case Pad: return padded(old, x[0]);
      case Reduce: return reduced(*old.kind(), x[0], old.integers("axes"));
      case Scatter: return scattered(old.kind(), x[0], x[1], x[2]);
      case Argsort: return sorted(x[0], old.integer("descending") != 0);
      case SpreadConvolution: return spread_convolution(old, x[0], x[1]);
      default: return copy(b_, old, x);
    }
  }

  Value elementwise(const Instruction& old, const Values& x) {
    if (old.primitive == Convert) return converted(x[0], old.result.dtype);
    const bool is_extreme = old.primitive == Minimum || old.primitive == Maximum;
    if (is_extreme && may_lose_nan(Reduction::Max, old.result.dtype))
      return b_.choose(old.primitive == Minimum ? Reduction::Min : Reduction::Max, x[0], x[1]);
    if (x.back().dtype != DType::Bool) return b_.map(old.primitive, x);
    const auto no = [&](const Value& a) { return b_.map(Not, {a}); };
    switch (old.primitive) {
      case Select: return b_.map(Or, {b_.map(And, {x[0], x[1]}), b_.map(And, {no(x[0]), x[2]})});
      case Equal: return no(b_.map(Xor, x));
      case NotEqual: return b_.map(Xor, x);
      case Less: return b_.map(And, {no(x[0]), x[1]});
      case LessEqual: return b_.map(Or, {no(x[0]), x[1]});
      default: return b_.map(old.primitive, x);
    }
  }

  Value converted(const Value& x, DType dtype) {
    if (const Expr value = b_.splat_of(x); value && x.shape.empty())
      return b_.constant(narrow(dtype, cast(widened(dtype), value)), dtype);
    return b_.convert(x, dtype);
  }

  Value widened_rank(const Instruction& old, const Value& x) {
    Exprs shape(old.result.shape.size(), 1);
    const Axes axes = old.integers("axes");
    for (std::size_t k = 0; k < axes.size(); ++k) shape[axes[k]] = x.shape[k];
    return b_.reshape(x, shape);
  }

  /// One that moves only axes of size 1 is a reshape.
  Value transposed(const Value& x, const Axes& order) {
    const Axes moved = filtered(order, [&](std::int64_t axis) { return x.shape[axis] != 1; });
    const Value result = b_.transpose(x, order);
    return std::ranges::is_sorted(moved) ? b_.reshape(x, result.shape) : result;
  }

  /// Puts `gap` elements after each one along an axis, but for the last.
  Value spread(const Value& x, std::int64_t axis, const Expr& gap, const Expr& fill) {
    if (gap == 0 || x.shape[axis] == 1) return x;
    Exprs shape = x.shape;
    shape.insert(shape.begin() + axis + 1, 1);
    std::vector<Padding> paddings(shape.size());
    paddings[axis + 1].high = gap;
    const Value apart = b_.pad(b_.reshape(x, shape), fill, paddings);
    shape = x.shape;
    shape[axis] = shape[axis] * (gap + 1);
    return b_.slice(b_.reshape(apart, shape), axis, 0, shape[axis] - gap);
  }

  /// Pads first and crops afterwards, so that no tensor between is empty.
  Value padded(const Instruction& old, Value x) {
    const Expr& fill = old.get<Expr>("value");
    std::vector<Padding> paddings;
    Exprs starts;
    for (std::int64_t k = 0; k < x.rank(); ++k) {
      x = spread(x, k, old.sizes("interior")[k], fill);
      paddings.push_back({maximum(old.sizes("low")[k], 0), maximum(old.sizes("high")[k], 0)});
      starts.push_back(maximum(-old.sizes("low")[k], 0));
    }
    return b_.slice(b_.pad(x, fill, paddings), starts, old.result.shape, Axes(starts.size(), 1));
  }

  bool may_lose_nan(std::optional<Reduction> kind, DType dtype) const {
    return kind >= Reduction::Max && is_float(dtype) && !b_.target().keeps_nan;
  }

  Value is_nan(const Value& x) { return b_.map(NotEqual, {x, x}); }

  Value reduced(Reduction kind, const Value& x, const Axes& axes) {
    const Value plain = b_.reduce(kind, x, axes);
    if (contains(x.shape, 0)) return b_.constant(identity_of(kind, x.dtype));
    if (std::ranges::all_of(axes, [&](std::int64_t axis) { return x.shape[axis] == 1; }))
      return b_.reshape(x, plain.shape);
    const Instruction* product = b_.made_by(x, Multiply);
    if (kind == Reduction::Sum && product != nullptr && is_float(x.dtype) &&
        b_.target().has_fused_ops)
      return b_.op(SumOfProducts, product->operands, x.dtype, plain.shape,
                   {{"axes", as_sizes(axes)}});
    if (!may_lose_nan(kind, x.dtype)) return plain;
    return b_.select(b_.reduce(Reduction::Max, is_nan(x), axes), b_.scalar(x.dtype, NAN), plain);
  }

  Value scattered(std::optional<Reduction> kind, const Value& target, const Value& indices,
                  const Value& updates) {
    if (target.dtype == DType::Bool && (kind || b_.target().library != Library::Any)) {
      const Value counts = b_.scatter(kind, b_.convert(target, DType::Int32), indices,
                                      b_.convert(updates, DType::Int32));
      return b_.map(NotEqual, {counts, b_.scalar(DType::Int32, 0)});
    }
    const Value plain = b_.scatter(kind, target, indices, updates);
    if (!may_lose_nan(kind, target.dtype)) return plain;
    return b_.select(scattered(Reduction::Max, is_nan(target), indices, is_nan(updates)),
                     b_.scalar(target.dtype, NAN), plain);
  }

  /// `x[row, positions[row, k]]`, over all leading axes.
  Value taken_along_rows(const Value& x, const Value& positions) {
    const Expr count = product_of(x.shape);
    Exprs column = x.shape;
    column.back() = 1;
    const Value rows = b_.reshape(b_.iota(product_of(column)), column);
    const Value flat =
        b_.map(Add, {b_.map(Multiply, {rows, b_.constant(x.shape.back())}), positions});
    return b_.reshape(b_.gather(b_.reshape(x, {count}), b_.reshape(flat, {count}), 0), x.shape);
  }

  /// NaN sorts as infinity, and a second stable sort then moves it beyond.
  Value sorted(const Value& keys, bool descending) {
    if (keys.dtype == DType::Bool) return b_.argsort(b_.convert(keys, DType::Int32), descending);
    if (!may_lose_nan(Reduction::Max, keys.dtype)) return b_.argsort(keys, descending);
    const Value flags = is_nan(keys);
    const Value first =
        b_.argsort(b_.select(flags, b_.scalar(keys.dtype, INFINITY), keys), descending);
    const Value ranked = taken_along_rows(b_.convert(flags, DType::Int32), first);
    return taken_along_rows(first, b_.argsort(ranked, descending));
  }

  Value spread_convolution(const Instruction& old, Value image, const Value& kernel) {
    const Exprs& strides = old.sizes("strides");
    for (std::int64_t k = 0; k < std::ssize(strides); ++k)
      image = spread(image, k + 1, strides[k] - 1, number(image.dtype, 0));
    Properties properties = old.properties;
    std::ranges::find(properties, "strides", &Property::name)->value = Exprs(strides.size(), 1);
    return b_.op(Convolution, {image, kernel}, image.dtype, old.result.shape, properties);
  }

  Builder& b_;
};

}  // namespace

Region decompose(const Region& body, Builder builder) {
  return replay(body, builder, Decomposer(builder));
}

}  // namespace opwright::portable
