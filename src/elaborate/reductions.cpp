#include "elaborate/reductions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "elaborate/unsigned_long.h"
#include "elaborate/views.h"

namespace opwright::elaboration {
namespace {

Expr stopped(const Expr& e) {
  return make(Op::StopGradient, {e});
}

/// With nothing to reduce, an integer's Max or Min is its dtype's limit. Elements may lie beyond
/// it.
Expr start_of(Reduction reduction, const Field& field, const std::vector<bool>& removed) {
  const DType dtype = field.element.type.dtype;
  Expr identity = identity_of(reduction, widened(dtype));
  if (!is_integer(dtype) || reduction < Reduction::Max) return identity;
  Expr is_empty = boolean(false);
  for (std::size_t k = 0; k < removed.size(); ++k) {
    if (removed[k]) is_empty = is_empty | le(field.shape[k], 0);
  }
  const auto [lowest, highest] = limits_of(dtype);
  return select(is_empty, reduction == Reduction::Max ? lowest : highest, identity);
}

/// The plain reduction, with the operand's axes: it does not use those that are removed.
Expr reduced(Builder& builder, const Field& field, Reduction reduction,
             const std::vector<bool>& removed) {
  const Number& element = field.element;
  const Expr start = start_of(reduction, field, removed);
  if (!builder.loops.empty() || reduction == Reduction::Product) {
    Exprs at = axes(removed.size());
    for (std::size_t k = 0; k < at.size(); ++k) {
      if (removed[k]) at[k] = variable(fmt::format("r{}", k));
    }
    Expr e = at_index(element.expr, at);
    for (std::size_t k = at.size(); k-- > 0;) {
      if (removed[k])
        e = reduce(reduction, at[k], 0, field.shape[k], boolean(true), e, builder.span());
    }
    return start == identity_of(reduction, e->type) ? e : make(joining_op(reduction), {e, start});
  }

  Exprs shape;
  Exprs kept;
  for (std::size_t k = 0; k < removed.size(); ++k) {
    if (removed[k]) continue;
    shape.push_back(field.shape[k]);
    kept.push_back(axis(k));
  }
  const Type held = is_integer(element.type.dtype) ? Type{DType::Int64} : element.type;
  const View total = new_array(builder, {shape, {start, held}});
  const bool sums = reduction == Reduction::Sum;
  const bool greatest = reduction == Reduction::Max;
  total.buffer->name = sums ? "sum" : greatest ? "max" : "min";
  store(builder, total.mapped(field.shape, kept),
        sums ? Combine::Add : (greatest ? Combine::Max : Combine::Min), element);
  return at_index(read_array(builder, total).element.expr, kept);
}

/// Makes an array of what `reduced` gives.
Field without_axes(const Exprs& shape, Number element, const ReducedAxes& over) {
  Field result;
  Exprs at;
  for (std::size_t k = 0; k < shape.size(); ++k) {
    at.push_back(over.removed[k] ? 0 : axis(result.shape.size()));
    if (!over.removed[k] || over.keep) result.shape.push_back(over.removed[k] ? 1 : shape[k]);
  }
  element.expr = at_index(element.expr, at);
  result.element = element;
  return result;
}

/// The best element, less a term whose value changes nothing and whose gradient is the even split.
/// That term is `stop_gradient(x) - x` for a finite best; an infinite or NaN one absorbs `-x`.
View evenly_split(Builder& builder, const Field& field, Reduction reduction,
                  const ReducedAxes& over) {
  const Type type = field.element.type;
  const Expr& x = field.element.expr;
  const auto total = [&](Reduction how, const Expr& e) {
    return reduced(builder, {field.shape, {e, type}}, how, over.removed);
  };
  const Expr zero = number(x->type, 0);
  const Expr one = number(x->type, 1);
  const Expr best = stopped(total(reduction, stopped(x)));
  const Expr tied = eq(x, best) | is_nan(x);
  const Expr finite = lt(make(Op::Abs, {best}), number(x->type, INFINITY));
  const Expr count = total(Reduction::Sum, select(tied, one, zero));
  const Expr change =
      total(Reduction::Sum, select(tied, select(finite, stopped(x), zero) - x, zero));

  const Expr value = best - change / stopped(maximum(count, one));
  View result = new_array(builder, without_axes(field.shape, {value, type}, over));
  builder.without_gradient[result.buffer->field.element.expr] =
      without_axes(field.shape, {best, type}, over).element.expr;
  return result;
}

/// The label of the axes that `...` stands for.
constexpr char kBatch = '.';

std::vector<std::string> split_labels(const Builder& builder, std::string_view text) {
  std::vector<std::string> groups(1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == ',') {
      groups.emplace_back();
    } else if (text.substr(i).starts_with("...") && groups.back().find(kBatch) == text.npos) {
      groups.back() += kBatch;
      i += 2;
    } else if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      groups.back() += c;
    } else if (c != ' ') {
      builder.fail(ErrorKind::Value, "an einsum's labels are letters, with at most one `...`");
    }
  }
  return groups;
}

/// NumPy's rule: the batch, and then the labels that occur once, in alphabetical order.
std::string implicit_output(const std::string& all) {
  std::string output(1, kBatch);
  for (const char c : all) {
    if (c != kBatch && std::ranges::count(all, c) == 1) output += c;
  }
  std::ranges::sort(output);
  return output;
}

class Einsum {
 public:
  Einsum(Builder& builder, std::vector<std::string> labels, const std::vector<Field>& operands,
         Text mismatch)
      : builder_(builder),
        labels_(std::move(labels)),
        operands_(operands),
        mismatch_(std::move(mismatch)) {}

  View contract(const std::string& output) {
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      batch_ = broadcast_shape(builder_, batch_, batch_of(i));
    }
    for (const char c : output) order_.append(c == kBatch ? batch_.size() : 1, c);
    const std::size_t kept = order_.size();
    for (const std::string& group : labels_) {
      for (const char c : group) {
        if (order_.find(c) == order_.npos) order_.append(c == kBatch ? batch_.size() : 1, c);
      }
    }
    shape_.resize(order_.size());
    for (std::size_t k = 0; k < batch_.size(); ++k) shape_[order_.find(kBatch) + k] = batch_[k];

    Number product = element(0);
    for (std::size_t i = 1; i < operands_.size(); ++i) {
      product = apply_binary(builder_, "*", product, element(i));
    }
    ReducedAxes over{std::vector<bool>(shape_.size(), true)};
    std::fill_n(over.removed.begin(), kept, false);
    const Type type = product.type.dtype == DType::Bool ? Type{DType::Int64} : product.type;
    if (!is_float(type.dtype)) product = converted(product, {DType::Int64});
    const Expr sum = reduced(builder_, {shape_, product}, Reduction::Sum, over.removed);
    const Expr total = wraps(type) ? narrow(DType::UInt32, sum) : sum;
    return new_array(builder_, without_axes(shape_, {total, type}, over));
  }

 private:
  Exprs batch_of(std::size_t i) const {
    const Exprs& shape = operands_[i].shape;
    const std::size_t start = labels_[i].find(kBatch);
    const bool has_batch = start != std::string::npos;
    const std::size_t named = labels_[i].size() - (has_batch ? 1 : 0);
    if (shape.size() < named || (!has_batch && shape.size() > named)) {
      builder_.fail(ErrorKind::Value, mismatch_ + ": operand " + std::to_string(i) + " needs " +
                                          counted(named, "axis", "axes"));
    }
    if (!has_batch) return {};
    const std::span<const Expr> batch = std::span(shape).subspan(start, shape.size() - named);
    return {batch.begin(), batch.end()};
  }

  Number element(std::size_t i) {
    Exprs at;
    for (const char c : labels_[i]) {
      const std::size_t along = order_.find(c);
      if (c == kBatch) {
        Exprs placed;
        for (std::size_t k = 0; k < batch_.size(); ++k) placed.push_back(axis(along + k));
        for (const Expr& e : broadcast_index(builder_, batch_of(i), batch_)) {
          at.push_back(at_index(e, placed));
        }
        continue;
      }
      const Expr& size = operands_[i].shape[at.size()];
      if (!shape_[along]) shape_[along] = size;
      builder_.check(ne(shape_[along], size), ErrorKind::Value,
                     mismatch_ + ": " + shown(shape_[along]) + " is not " + shown(size));
      at.push_back(axis(along));
    }
    Number result = operands_[i].element;
    result.expr = at_index(result.expr, at);
    return result;
  }

  Builder& builder_;
  std::vector<std::string> labels_;
  const std::vector<Field>& operands_;
  Text mismatch_;
  Exprs batch_;
  /// The label of each loop: the result's, and then those that are summed.
  std::string order_;
  Exprs shape_;
};

}  // namespace

View reduce_array(Builder& builder, const Field& field, Reduction reduction,
                  const ReducedAxes& over) {
  Number element = field.element;
  const bool selects = reduction == Reduction::Max || reduction == Reduction::Min;
  if (selects && is_float(element.type.dtype) && element.expr->op != Op::StopGradient) {
    return evenly_split(builder, field, reduction, over);
  }
  const bool is_unsigned_long = element.type.dtype == DType::UInt64;
  if (!selects && !is_float(element.type.dtype) && !is_unsigned_long)
    element = converted(element, {DType::Int64});
  element.expr =
      reduced(builder, {field.shape, selects ? as_key(element) : element}, reduction, over.removed);
  if (selects && is_unsigned_long) element.expr = in_signed_order(element.expr);
  return new_array(builder, without_axes(field.shape, element, over));
}

View mean_of(Builder& builder, const Field& field, const ReducedAxes& over) {
  Expr count = 1;
  for (std::size_t k = 0; k < field.shape.size(); ++k) {
    if (over.removed[k]) count = count * field.shape[k];
  }
  Number element = as_float(field.element);
  const Expr sum = reduced(builder, {field.shape, element}, Reduction::Sum, over.removed);
  element.expr = sum / cast(sum->type, count);
  return new_array(builder, without_axes(field.shape, element, over));
}

View position_of_best(Builder& builder, const Field& field, Reduction reduction,
                      const ReducedAxes& over) {
  const Expr position = variable("r");
  const auto outermost = index_of(over.removed, true);
  Exprs at = axes(field.shape.size());
  Expr count = 1;
  for (std::ptrdiff_t k = std::ssize(at); k-- > 0;) {
    if (!over.removed[k]) continue;
    at[k] = k == outermost ? position / count : position / count % field.shape[k];
    count = field.shape[k] * count;
  }
  const Expr best = reduce(reduction, position, 0, count, boolean(true),
                           at_index(as_key(field.element).expr, at));
  return new_array(builder, without_axes(field.shape, {best, {DType::Int64}}, over));
}

View einsum(Builder& builder, std::string_view specification, const std::vector<Field>& operands) {
  const std::size_t arrow = specification.find("->");
  const std::vector<std::string> labels = split_labels(builder, specification.substr(0, arrow));
  Text mismatch = "the einsum " + quoted(specification) + " does not fit the shapes";
  for (const Field& operand : operands) mismatch = mismatch + " " + shown(operand.shape);
  if (labels.size() != operands.size()) {
    builder.fail(ErrorKind::Value,
                 mismatch + ": it is for " + counted(labels.size(), "operand", "operands"));
  }
  std::string all;
  for (const std::string& group : labels) all += group;
  const std::vector<std::string> outputs =
      arrow == std::string_view::npos ? std::vector{implicit_output(all)}
                                      : split_labels(builder, specification.substr(arrow + 2));
  const std::string& output = outputs[0];
  const auto misplaced = [&](char c) {
    return c != kBatch && (all.find(c) == all.npos || std::ranges::count(output, c) > 1);
  };
  if (outputs.size() > 1 || std::ranges::any_of(output, misplaced)) {
    builder.fail(ErrorKind::Value,
                 "each label of an einsum's result must occur once in it, and "
                 "in some operand, but the einsum is " +
                     quoted(specification));
  }
  return Einsum(builder, labels, operands, mismatch).contract(output);
}

View matrix_product(Builder& builder, const Field& a, const Field& b) {
  const Text mismatch =
      "cannot multiply matrices of shapes " + shown(a.shape) + " and " + shown(b.shape);
  const bool rows = a.shape.size() > 1;
  const bool columns = b.shape.size() > 1;
  return Einsum(builder, {rows ? ".ik" : "k", columns ? ".kj" : "k"}, {a, b}, mismatch)
      .contract(std::string(".") + (rows ? "i" : "") + (columns ? "j" : ""));
}

}  // namespace opwright::elaboration
