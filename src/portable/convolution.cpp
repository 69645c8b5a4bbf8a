#include "portable/convolution.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/contraction.h"
#include "analysis/estimate.h"
#include "ir/traverse.h"
#include "portable/product.h"
#include "portable/windows.h"

namespace opwright::portable {
namespace {

constexpr std::size_t kMostSpatialAxes = 3;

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
                  nest.builder().simplified((extents[0] - 1) * window.stride +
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

class ConvolutionMatch {
 public:
  ConvolutionMatch(Nest& nest, const Update& update, std::vector<Window> windows,
                   bool is_transposed)
      : windows_(std::move(windows)),
        is_transposed_(is_transposed),
        loops_(nest.loops()),
        nest_(nest.emission(), with_reaches(loops_)) {
    for (const Window& window : windows_) {
      image_.push_back(is_transposed ? window.position : window.reach.variable);
      taps_.push_back(window.tap);
      places_.push_back(is_transposed ? window.reach.variable : window.position);
    }
    for (const Expr& e : update.index)
      index_.push_back(is_transposed ? in_terms_of_reach(e, windows_) : e);
  }

  bool match(const Update& update, bool at_any_width) {
    const Exprs kept = nest_.variables_in(index_);
    const Exprs summed = without(variables_of(nest_.loops()), kept);
    if (!common(kept, joined({image_, taps_})).empty()) return false;
    outer_ = Term::of(update, variables_of(loops_));
    const auto by_reach = [&](const Expr& e) { return in_terms_of_reach(e, windows_); };
    if (!is_transposed_) outer_ = outer_.map(by_reach);
    for (Expr& condition : outer_.conditions) condition = by_reach(condition);
    Term right = outer_.take(summed);
    Term left = right.take(image_);
    if (!share_conditions(left, right)) return false;
    left_ = left.masked();
    right_ = right.masked();
    if (left.factors.empty() || uses_any(left_, joined({taps_, places_})) ||
        uses_any(right_, places_))
      return false;

    const Loops others = loops_without(nest_.loops(), joined({image_, taps_, places_}));
    const Contraction product = Contraction::of(left, right, others, summed);
    batch_ = variables_of(product.rows);
    features_ = variables_of(product.columns);
    groups_ = product.shared(product.batch);
    channels_ = variables_of(product.inner);
    const bool is_wide = !features_.empty() && (groups_.empty() || !channels_.empty());
    return is_fixed(nest_.extents_of(groups_)) && (is_wide || at_any_width);
  }

  /// Whether it has just the source's two factors, and no condition.
  bool is_literal(const Update& update) const {
    const Term term = Term::of(update, variables_of(loops_));
    const auto is_plain = [](const Factor& factor) {
      return !factor.is_partial && !factor.divisor;
    };
    return term.factors.size() == 2 && std::ranges::all_of(term.factors, is_plain) &&
           term.conditions.empty() && outer_.factors.empty() &&
           is_subset(channels_, common(nest_.variables_in({left_}), nest_.variables_in({right_})));
  }

  /// If `pads_itself`, the zeros around an image are given to the host as part of it.
  Value added_to(const Value& tensor, bool pads_itself) {
    for (Window& window : windows_) {
      if (is_transposed_ || !pads_itself) trim(window, tensor);
    }
    Nest nest(nest_.emission(), with_reaches(loops_));
    const auto size = [&](const Exprs& variables) {
      return estimate(loops_of(nest.loops(), variables));
    };
    const bool is_filter_gradient = nest.builder().target().has_fused_ops && !is_transposed_ &&
                                    size(places_) < size(taps_) &&
                                    is_fixed(nest.extents_of(places_));
    const Field sum = is_filter_gradient ? filter_gradient(nest) : convolved(nest);
    return nest.combine_into(tensor, index_, Reduction::Sum,
                             times_invariants(nest, sum, outer_, mask_));
  }

 private:
  /// The variables of each axis of an operand.
  using Layout = std::vector<Exprs>;

  static Layout around(const Layout& before, const Exprs& spatial, const Layout& after) {
    Layout layout = before;
    for (const Expr& variable : spatial) layout.push_back({variable});
    append(layout, after);
    return layout;
  }

  /// The variables in order, and the sizes of the axes.
  static std::pair<Exprs, Exprs> spelled(const Nest& nest, const Layout& layout) {
    std::pair<Exprs, Exprs> both;
    for (const Exprs& axis : layout) {
      both.first = joined({both.first, axis});
      both.second.push_back(product_of(nest.extents_of(axis)));
    }
    return both;
  }

  static Value operand(Nest& nest, const Expr& e, const Layout& layout) {
    const auto [variables, shape] = spelled(nest, layout);
    return nest.builder().reshape(nest.aligned(nest.evaluate(e), variables), shape);
  }

  static Field applied(Nest& nest, Primitive primitive, const Values& operands,
                       const Layout& layout, const Properties& properties) {
    const auto [variables, shape] = spelled(nest, layout);
    const Value result =
        nest.builder().op(primitive, operands, operands[0].dtype, shape, properties);
    return {nest.builder().reshape(result, nest.extents_of(variables)), variables};
  }

  Field convolved(Nest& nest) const {
    const Exprs outputs = joined({groups_, features_});
    const Value images =
        operand(nest, left_, around({batch_}, image_, {joined({groups_, channels_})}));
    Value kernel = operand(nest, right_, around({}, taps_, {channels_, outputs}));
    Primitive primitive = Primitive::Convolution;
    if (!is_transposed_) {
      nest.emission().padded_kernels.push_back(kernel);
    } else if (nest.builder().target().has_fused_ops) {
      primitive = Primitive::TransposedConvolution;
    } else {
      primitive = Primitive::SpreadConvolution;
      kernel = nest.builder().reverse(kernel, first_axes(taps_.size()));
    }
    return applied(nest, primitive, {images, kernel}, around({batch_}, places_, {outputs}),
                   properties(primitive));
  }

  /// The same sum, where the kernel is the larger: what counts as channels is then a batch.
  Field filter_gradient(Nest& nest) const {
    const Exprs outputs = joined({groups_, features_});
    const Value images =
        operand(nest, left_, around({channels_}, image_, {joined({groups_, batch_})}));
    const Value results = operand(nest, right_, around({channels_}, taps_, {outputs}));
    nest.emission().padded_kernels.push_back(results);
    Properties all = properties(Primitive::FilterGradient);
    all.push_back({"taps", nest.extents_of(places_)});
    return applied(nest, Primitive::FilterGradient, {images, results},
                   around({}, places_, {batch_, outputs}), all);
  }

  /// Gives both sides each condition that both can see. A condition on the reach alone is padding,
  /// which may count as zeros. False for any other: a NaN would get past one side's zero.
  bool share_conditions(Term& left, Term& right) {
    const Exprs shared =
        common(nest_.variables_in({left.product()}), nest_.variables_in({right.product()}));
    for (const Expr& condition : left.conditions) {
      if (is_transposed_ || condition->reads_memory ||
          !is_subset(nest_.variables_in({condition}), image_))
        return false;
    }
    left.conditions = joined({left.conditions, right.conditions});
    mask_ = conjunction(right.conditions);
    return is_subset(nest_.variables_in(right.conditions), shared);
  }

  /// Leaves out the ends of a reach that lie outside its array, for the convolution's own padding
  /// to supply. XLA is about twice as fast with that as with a `pad`.
  void trim(Window& window, const Value& result) {
    if (!is_transposed_ && left_->op != Op::Load) return;
    const Exprs& index = is_transposed_ ? index_ : left_->args;
    const Exprs& shape =
        is_transposed_ ? result.shape : nest_.emission().tensors.at(left_->tensor).shape;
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
    const auto shifted = [&](const Expr& e) { return substitute(e, u, u + before); };
    for (Expr& e : index_) e = shifted(e);
    left_ = shifted(left_);
    outer_ = outer_.map(shifted);
  }

  /// The padding with which a transposed convolution gives its whole reach.
  std::int64_t margin_of(const Window& window) const {
    return window.dilation * (*as_integer(nest_.extents_of({window.tap})[0]) - 1);
  }

  Loops with_reaches(Loops loops) const {
    for (const Window& window : windows_) loops.push_back(window.reach);
    return loops;
  }

  Properties properties(Primitive primitive) const {
    Exprs strides;
    Exprs dilations;
    Exprs low;
    Exprs high;
    for (const Window& window : windows_) {
      const auto side = [&](std::int64_t outside) {
        return primitive == Primitive::SpreadConvolution ? margin_of(window) - outside : outside;
      };
      low.emplace_back(side(window.before));
      high.emplace_back(side(window.after));
      strides.emplace_back(window.stride);
      dilations.emplace_back(window.dilation);
    }
    if (primitive == Primitive::FilterGradient) std::swap(strides, dilations);
    return {{"strides", strides},
            {"dilations", dilations},
            {"low", low},
            {"high", high},
            {"groups", product_of(nest_.extents_of(groups_))}};
  }

  std::vector<Window> windows_;
  bool is_transposed_;
  Loops loops_;
  Nest nest_;
  /// The sum is of `left_ * right_` where `mask_` holds, and `outer_` ignores its loops.
  Expr left_;
  Expr right_;
  Expr mask_ = boolean(true);
  Term outer_;
  Exprs index_;
  /// The spatial variables of the left operand, the right one and the result.
  Exprs image_;
  Exprs taps_;
  Exprs places_;
  /// All the rest.
  Exprs batch_;
  Exprs groups_;
  Exprs channels_;
  Exprs features_;
};

/// Runs backwards each loop that a window subtracts, as in `x[t - r]`, which flips the kernel.
Update with_rising_windows(Nest& nest, const Update& update) {
  Substitution flip;
  Exprs seen;
  for (const Expr& window : windows_within(nest, update)) {
    for (const Loop& loop : loops_without(loops_used(nest.loops(), window), seen)) {
      seen.push_back(loop.variable);
      if (as_integer(as_affine(window, loop.variable)->slope) < 0)
        flip.add(loop.variable, loop.end - 1 - loop.variable);
    }
  }
  Update rising{flip(update.index), nest.simplified(flip(update.value)),
                nest.simplified(flip(update.guard))};
  for (Expr& index : rising.index) index = nest.simplified(index);
  return rising;
}

/// Drops each test that a window is inside a tensor whose load is the only factor to use that
/// window. The load is zero where the test fails.
Expr without_padding_tests(const Nest& nest, const Update& update) {
  const Program& program = nest.emission().program;
  const Term term = Term::of(update, variables_of(nest.loops()));
  Exprs conditions = term.conditions;
  std::erase_if(conditions, [&](const Expr& condition) {
    const Exprs window = nest.variables_in({condition});
    Factors users = term.factors;
    std::erase_if(users, [&](const Factor& factor) {
      return !is_subset(window, nest.variables_in({factor.value}));
    });
    if (window.size() < 2 || users.size() != 1 || users[0].value->op != Op::Load) return false;
    const Expr& load = users[0].value;
    Facts facts = Facts(program).within(nest.loops());
    facts.assume(inside_all(load->args, program.tensors[load->tensor].shape));
    return !condition->reads_memory && facts.proves(condition);
  });
  return conjunction(conditions);
}

}  // namespace

std::optional<Value> as_convolution(Nest& nest, const Value& tensor, const Update& update,
                                    bool at_any_width) {
  Update rising = with_rising_windows(nest, update);
  const Exprs indices = windows_within(nest, rising);
  if (indices.empty() || indices.size() > kMostSpatialAxes ||
      nest.variables_in(indices).size() != 2 * indices.size())
    return std::nullopt;
  const Exprs written = windows_within(nest, {rising.index, 0});
  const bool is_transposed = !written.empty();
  if (is_transposed && written.size() != indices.size()) return std::nullopt;
  const Exprs summed = without(variables_of(nest.loops()), nest.variables_in(rising.index));
  std::vector<Window> windows;
  for (const Expr& index : indices) {
    const std::optional<Window> window = window_of(nest, index, summed, is_transposed);
    if (!window) return std::nullopt;
    windows.push_back(*window);
  }
  rising.guard = without_padding_tests(nest, rising);
  ConvolutionMatch convolution(nest, rising, std::move(windows), is_transposed);
  if (!convolution.match(rising, at_any_width)) return std::nullopt;
  // It takes zeros for padding, and may for the gaps of a dilation and for other groups.
  // A host that cannot branch is given just the source's terms instead, where that is possible.
  const Target& target = nest.builder().target();
  const bool is_exact = !target.has_control_flow && target.has_fused_ops && is_true(update.guard) &&
                        convolution.is_literal(rising);
  nest.emission().is_regrouped |= !is_exact;
  return convolution.added_to(tensor, is_exact);
}

}  // namespace opwright::portable
