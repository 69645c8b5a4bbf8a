#include "stablehlo/products.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "analysis/access.h"
#include "ir/traverse.h"

namespace opwright::stablehlo {
namespace {

constexpr std::size_t kMostFactors = 10;
constexpr std::size_t kMostSpatialAxes = 3;
/// A TPU would otherwise multiply in bfloat16.
constexpr const char* kPrecision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

void add_factors(const Expr& e, Exprs& factors) {
  const bool has_room = factors.size() + 2 < kMostFactors;
  if (has_room && (e->op == Op::Mul || e->op == Op::Scale)) {
    // The place of the second operand is held while the first is split.
    factors.push_back(e[1]);
    const std::size_t held = factors.size() - 1;
    add_factors(e[0], factors);
    factors.erase(factors.begin() + static_cast<std::ptrdiff_t>(held));
    add_factors(e[1], factors);
  } else if (has_room && e->op == Op::Neg) {
    factors.push_back(number(e->type, -1));
    add_factors(e[0], factors);
  } else {
    factors.push_back(e);
  }
}

Exprs without(Exprs list, const Exprs& removed) {
  std::erase_if(list, [&](const Expr& e) { return contains(removed, e); });
  return list;
}

Exprs common(const Exprs& a, const Exprs& b) {
  return without(a, without(a, b));
}

Exprs joined(std::initializer_list<Exprs> lists) {
  Exprs all;
  for (const Exprs& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// `guard ? outer * sum(left * right) : 0`.
struct Product {
  Expr left;
  Expr right;
  Expr outer;
  Expr guard = boolean(true);

  explicit Product(DType type) : left(number(type, 1)), right(left), outer(left) {}

  /// False for a condition that a side does not see: a NaN there would get past the other's zero.
  bool take_conditions(const Nest& nest, const Expr& conditions, const Exprs& summed) {
    const Exprs shared = common(nest.variables_in({left}), nest.variables_in({right}));
    Expr mask = boolean(true);
    for (const Expr& condition : flatten(Op::And, conditions)) {
      if (!uses_any(condition, summed)) {
        guard = guard & condition;
      } else if (without(nest.variables_in({condition}), shared).empty()) {
        mask = mask & condition;
      } else {
        return false;
      }
    }
    left = select(mask, left, number(left->type, 0));
    right = select(mask, right, number(left->type, 0));
    return true;
  }

  Field finished(Nest& nest, const Field& sum) const {
    Writer& writer = nest.writer();
    Field result{{}, united(sum.variables, nest.variables_in({outer, guard}))};
    result.value = nest.aligned(sum, result.variables);
    if (!is_constant(outer, 1))
      result.value = writer.map(
          "multiply", {result.value, nest.aligned(nest.evaluate(outer), result.variables)});
    if (is_true(guard)) return result;
    const Value zeros = writer.splat(number(outer->type, 0), result.value.shape);
    result.value =
        writer.select(nest.aligned(nest.evaluate(guard), result.variables), result.value, zeros);
    return result;
  }
};

/// The split of the factors whose two sides are smallest.
std::optional<Product> smallest_split(const Nest& nest, const Expr& value, const Exprs& summed) {
  Exprs factors;
  add_factors(value, factors);
  Product common_part(value->type);
  std::erase_if(factors, [&](const Expr& factor) {
    if (!uses_any(factor, summed)) common_part.outer = common_part.outer * factor;
    return !uses_any(factor, summed);
  });
  if (factors.size() < 2) return std::nullopt;
  std::optional<Product> best;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t on_right = 2; on_right < std::size_t{1} << factors.size(); on_right += 2) {
    Product split = common_part;
    for (std::size_t k = 0; k < factors.size(); ++k) {
      Expr& side = (on_right >> k & 1) != 0 ? split.right : split.left;
      side = side * factors[k];
    }
    const double size = likely_iterations(loops_used(nest.loops(), split.left)) +
                        likely_iterations(loops_used(nest.loops(), split.right));
    if (size >= least) continue;
    least = size;
    best = split;
  }
  return best;
}

/// One spatial axis: `index = stride * position + dilation * tap + offset`.
struct Window {
  Expr position;
  Expr tap;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  /// The loop over the values of `stride * position + dilation * tap`.
  Loop reach;
  /// How much of the reach lies before and after the array that it indexes.
  std::int64_t before = 0;
  std::int64_t after = 0;

  Expr sum() const { return position * stride + tap * dilation; }
};

/// In a load, the tap is the variable that is summed. In the update's own index, it is the shorter.
std::optional<Window> window_of(const Nest& nest, const Expr& index, const Exprs& summed,
                                bool is_transposed) {
  Exprs pair = nest.variables_in({index});
  if (pair.size() != 2) return std::nullopt;
  const auto length = [&](const Expr& variable) {
    return as_integer(nest.extents_of({variable})[0]).value_or(INT64_MAX);
  };
  if (is_transposed ? length(pair[0]) < length(pair[1]) : contains(summed, pair[0]))
    std::swap(pair[0], pair[1]);
  if (is_transposed ? length(pair[1]) == INT64_MAX
                    : contains(summed, pair[0]) || !contains(summed, pair[1]))
    return std::nullopt;
  const auto slope = [&](const Expr& variable) {
    return as_integer(as_affine(index, variable)->slope).value_or(0);
  };
  Window window{pair[0], pair[1], slope(pair[0]), slope(pair[1])};
  if (window.stride < 1 || window.dilation < 1) return std::nullopt;
  const Exprs extents = nest.extents_of(pair);
  window.reach = {variable("u"), 0,
                  nest.writer().simplified((extents[0] - 1) * window.stride +
                                           (extents[1] - 1) * window.dilation + 1)};
  return window;
}

/// Rewrites each integer that has a window's sum in it, in terms of the window's reach.
Expr in_terms_of_reach(const Expr& e, const std::vector<Window>& windows) {
  return Rewriter([&](Expr part) {
    if (part->type != DType::Int64) return part;
    for (const Window& window : windows) {
      if (!uses(part, window.position) || !uses(part, window.tap)) continue;
      const Expr rest = canonical(part - window.sum());
      if (!uses(rest, window.position) && !uses(rest, window.tap))
        part = window.reach.variable + rest;
    }
    return part;
  })(e);
}

class Convolution {
 public:
  Convolution(Nest& nest, const Update& update, std::vector<Window> windows, bool is_transposed)
      : windows_(std::move(windows)),
        is_transposed_(is_transposed),
        loops_(nest.loops()),
        nest_(nest.emission(), with_reaches(loops_)),
        product_(update.value->type) {
    for (const Window& window : windows_) {
      image_.push_back(is_transposed ? window.position : window.reach.variable);
      taps_.push_back(window.tap);
      places_.push_back(is_transposed ? window.reach.variable : window.position);
    }
    for (const Expr& e : update.index)
      index_.push_back(is_transposed ? in_terms_of_reach(e, windows_) : e);
    others_ = without(variables_of(nest_.loops()), joined({image_, taps_, places_}));
  }

  bool match(const Update& update, bool at_any_width) {
    const Exprs kept = nest_.variables_in(index_);
    const Exprs summed = without(variables_of(nest_.loops()), kept);
    if (!common(kept, joined({image_, taps_})).empty()) return false;
    Exprs factors;
    add_factors(update.value, factors);
    for (const Expr& given : factors) {
      const Expr factor = is_transposed_ ? given : in_terms_of_reach(given, windows_);
      Expr& side = !uses_any(factor, summed)  ? product_.outer
                   : uses_any(factor, image_) ? product_.left
                                              : product_.right;
      side = side * factor;
    }
    // A condition on the reach is padding, and a product with a zero fill may be skipped.
    Expr conditions = boolean(true);
    for (const Expr& given : flatten(Op::And, update.guard)) {
      const Expr condition = in_terms_of_reach(given, windows_);
      const bool is_padding = !is_transposed_ && !condition->reads_memory &&
                              without(nest_.variables_in({condition}), image_).empty();
      if (is_padding)
        product_.left = select(condition, product_.left, number(product_.left->type, 0));
      if (!is_padding) conditions = conditions & condition;
    }
    if (uses_any(product_.left, joined({taps_, places_})) ||
        uses_any(product_.right, joined({image_, places_})) ||
        !product_.take_conditions(nest_, conditions, summed)) {
      return false;
    }
    const Exprs left = common(others_, nest_.variables_in({product_.left}));
    const Exprs right = common(others_, nest_.variables_in({product_.right}));
    batch_ = without(common(left, kept), right);
    features_ = without(common(right, kept), left);
    groups_ = common(common(left, right), kept);
    channels_ = common(others_, summed);
    const bool is_wide = !features_.empty() && (groups_.empty() || !channels_.empty());
    return is_fixed(nest_.extents_of(groups_)) && (is_wide || at_any_width);
  }

  Value added_to(const Value& tensor) {
    for (Window& window : windows_) trim(window, tensor);
    Nest nest(nest_.emission(), with_reaches(loops_));
    Writer& writer = nest.writer();
    const auto merged = [&](const Exprs& variables) {
      return Exprs{product_of(nest.extents_of(variables))};
    };
    const Exprs inputs = joined({groups_, channels_});
    const Exprs outputs = joined({groups_, features_});
    const Value images =
        writer.reshape(nest.aligned(nest.evaluate(product_.left), joined({batch_, image_, inputs})),
                       joined({merged(batch_), nest.extents_of(image_), merged(inputs)}));
    Value kernel = writer.reshape(
        nest.aligned(nest.evaluate(product_.right), joined({taps_, channels_, outputs})),
        joined({nest.extents_of(taps_), merged(channels_), merged(outputs)}));
    if (is_transposed_) kernel = writer.reverse(kernel, first_axes(taps_.size()));
    const Value result = writer.op(
        "convolution", {images, kernel}, images.dtype,
        joined({merged(batch_), nest.extents_of(places_), merged(outputs)}), attributes());
    const Exprs variables = joined({batch_, places_, outputs});
    const Field sum{writer.reshape(result, nest.extents_of(variables)), variables};
    return nest.combine_into(tensor, index_, Reduction::Sum, product_.finished(nest, sum));
  }

 private:
  /// Leaves out the ends of a reach that lie outside its array, for the convolution's own padding
  /// to supply. XLA is about twice as fast with that as with a `pad`.
  void trim(Window& window, const Value& result) {
    if (!is_transposed_ && product_.left->op != Op::Load) return;
    const Exprs& index = is_transposed_ ? index_ : product_.left->args;
    const Exprs& shape =
        is_transposed_ ? result.shape : nest_.emission().tensors.at(product_.left->tensor).shape;
    const Expr& u = window.reach.variable;
    const auto found = std::ranges::find_if(index, [&](const Expr& e) { return uses(e, u); });
    const std::optional<std::int64_t> offset =
        found == index.end() ? std::nullopt : as_integer(canonical(*found - u));
    if (!offset) return;
    const Expr excess = nest_.simplified(window.reach.end + *offset - shape[found - index.begin()]);
    const std::int64_t most = is_transposed_ ? margin_of(window) : INT32_MAX;
    const std::int64_t before = std::clamp<std::int64_t>(-*offset, 0, most);
    const std::int64_t after = std::clamp<std::int64_t>(as_integer(excess).value_or(0), 0, most);
    const Expr length = nest_.simplified(window.reach.end - before - after);
    if (!is_true(nest_.simplified(lt(0, length)))) return;

    window.before = before;
    window.after = after;
    window.reach.end = length;
    const auto shift = [&](Expr& e) { e = substitute(e, u, u + before); };
    std::ranges::for_each(index_, shift);
    for (Expr* e : {&product_.left, &product_.outer, &product_.guard}) shift(*e);
  }

  /// The padding with which a transposed convolution gives its whole reach.
  std::int64_t margin_of(const Window& window) const {
    return window.dilation * (*as_integer(nest_.extents_of({window.tap})[0]) - 1);
  }

  Loops with_reaches(Loops loops) const {
    for (const Window& window : windows_) loops.push_back(window.reach);
    return loops;
  }

  std::string attributes() const {
    Axes strides;
    Axes dilations;
    std::string spatial;
    std::string padding;
    for (const Window& window : windows_) {
      const auto side = [&](std::int64_t outside) {
        return is_transposed_ ? margin_of(window) - outside : outside;
      };
      padding += fmt::format("{}[{}, {}]", padding.empty() ? "" : ", ", side(window.before),
                             side(window.after));
      spatial += fmt::format("{}, ", strides.size());
      strides.push_back(window.stride);
      dilations.push_back(window.dilation);
    }
    return fmt::format(
        "{0} = {1}, rhs_dilation = {2}, padding = dense<[{3}]> : tensor<{4}x2xi64>, "
        "dimension_numbers = #stablehlo.conv<[b, {5}f]x[{5}i, o]->[b, {5}f]>, "
        "feature_group_count = {6} : i64, batch_group_count = 1 : i64, {7}",
        is_transposed_ ? "lhs_dilation" : "window_strides", array_of(strides), array_of(dilations),
        padding, windows_.size(), spatial, *as_integer(product_of(nest_.extents_of(groups_))),
        kPrecision);
  }

  std::vector<Window> windows_;
  bool is_transposed_;
  Loops loops_;
  Nest nest_;
  Product product_;
  Exprs index_;
  /// The spatial variables of the left operand, the right one and the result, and all the rest.
  Exprs image_;
  Exprs taps_;
  Exprs places_;
  Exprs others_;
  Exprs batch_;
  Exprs groups_;
  Exprs channels_;
  Exprs features_;
};

}  // namespace

std::optional<Field> as_dot(Nest& nest, const Update& update) {
  const Exprs summed = without(variables_of(nest.loops()), nest.variables_in(update.index));
  std::optional<Product> product = smallest_split(nest, update.value, summed);
  if (!product || !product->take_conditions(nest, update.guard, summed)) return std::nullopt;
  const Exprs of_left = nest.variables_in({product->left});
  const Exprs of_right = nest.variables_in({product->right});
  const Exprs inner = common(summed, common(of_left, of_right));
  const bool has_rows = !without(of_left, joined({of_right, summed})).empty();
  const bool has_columns = !without(of_right, joined({of_left, summed})).empty();
  const bool has_batch = !without(common(of_left, of_right), summed).empty();
  if (inner.empty() || !(has_batch ? has_rows && has_columns : has_rows || has_columns))
    return std::nullopt;

  const Exprs right_only = without(common(summed, of_right), inner);
  const Field left = nest.reduced(Reduction::Sum, nest.evaluate(product->left),
                                  without(summed, joined({inner, right_only})));
  const Field right = nest.reduced(Reduction::Sum, nest.evaluate(product->right), right_only);
  const Exprs batch = without(common(left.variables, right.variables), inner);
  const Exprs contracted = common(left.variables, inner);
  const Exprs variables = joined(
      {batch, without(left.variables, right.variables), without(right.variables, left.variables)});
  const std::string attributes = fmt::format(
      "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {}, "
      "rhs_batching_dimensions = {}, "
      "lhs_contracting_dimensions = {}, rhs_contracting_dimensions = {}>, {}",
      list_of(positions_of(batch, left.variables)), list_of(positions_of(batch, right.variables)),
      list_of(positions_of(contracted, left.variables)),
      list_of(positions_of(contracted, right.variables)), kPrecision);
  const Value sum = nest.writer().op("dot_general", {left.value, right.value}, left.value.dtype,
                                     nest.extents_of(variables), attributes);
  return product->finished(nest, {sum, variables});
}

Exprs windows_in(const Nest& nest, const Update& update) {
  Exprs indices = update.index;
  for (const Expr& load :
       nodes_of(update.value, [](const Expr& e) { return e->op != Op::Reduce; })) {
    if (load->op == Op::Load) indices.insert(indices.end(), load->args.begin(), load->args.end());
  }
  Exprs windows;
  for (const Expr& index : indices) {
    const Exprs variables = nest.variables_in({index});
    const auto is_linear = [&](const Expr& variable) {
      const std::optional<Affine> line = as_affine(index, variable);
      return line && as_integer(line->slope);
    };
    if (variables.size() > 1 && !index->reads_memory && std::ranges::all_of(variables, is_linear) &&
        !nest.stride_of(index) && !contains(windows, index)) {
      windows.push_back(index);
    }
  }
  return windows;
}

std::optional<Value> as_convolution(Nest& nest, const Value& tensor, const Update& update,
                                    bool at_any_width) {
  const Exprs indices = windows_in(nest, update);
  if (indices.empty() || indices.size() > kMostSpatialAxes) return std::nullopt;
  const bool is_transposed = contains(update.index, indices[0]);
  const Exprs summed = without(variables_of(nest.loops()), nest.variables_in(update.index));
  std::vector<Window> windows;
  for (const Expr& index : indices) {
    const std::optional<Window> window = window_of(nest, index, summed, is_transposed);
    if (!window || contains(update.index, index) != is_transposed) return std::nullopt;
    windows.push_back(*window);
  }
  if (nest.variables_in(indices).size() != 2 * indices.size()) return std::nullopt;
  Convolution convolution(nest, update, std::move(windows), is_transposed);
  if (!convolution.match(update, at_any_width)) return std::nullopt;
  return convolution.added_to(tensor);
}

}  // namespace opwright::stablehlo
