#include "stablehlo/dot.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "ir/traverse.h"
#include "stablehlo/product.h"

namespace opwright::stablehlo {
namespace {

using Sides = std::array<Term, 2>;

/// Deals a term's parts to two sides, so that the two tensors are smallest. Parts with the same
/// variables stay together.
std::optional<Sides> smallest_split(const Nest& nest, const Term& term) {
  constexpr std::size_t kMostShapes = 12;
  std::vector<Exprs> shapes;
  for (const Expr& part : term.parts()) {
    const Exprs shape = nest.variables_in({part});
    if (std::ranges::count(shapes, shape) == 0) shapes.push_back(shape);
  }
  if (shapes.size() < 2 || shapes.size() > kMostShapes) return std::nullopt;
  std::size_t best = 0;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t on_right = 2; on_right < std::size_t{1} << shapes.size(); on_right += 2) {
    std::array<Exprs, 2> variables;
    for (std::size_t k = 0; k < shapes.size(); ++k)
      variables[on_right >> k & 1] = united(variables[on_right >> k & 1], shapes[k]);
    const double size = estimate(loops_of(nest.loops(), variables[0])) +
                        estimate(loops_of(nest.loops(), variables[1]));
    if (size >= least) continue;
    least = size;
    best = on_right;
  }
  Sides sides = {Term{term.type}, Term{term.type}};
  const auto side_of = [&](const Expr& part) -> Term& {
    return sides[best >> (std::ranges::find(shapes, nest.variables_in({part})) - shapes.begin()) &
                 1];
  };
  for (const Factor& factor : term.factors) side_of(factor.value).factors.push_back(factor);
  for (const Expr& condition : term.conditions) side_of(condition).conditions.push_back(condition);
  return sides;
}

/// A batch of matrices, whose last axis or the one before it is summed.
struct Matrices {
  Value value;
  bool ends_inner = false;

  std::int64_t inner_axis() const { return std::ssize(value.shape) - (ends_inner ? 1 : 2); }
  const Expr& depth() const { return value.shape[inner_axis()]; }
  const Expr& width() const { return value.shape[value.shape.size() - (ends_inner ? 2 : 1)]; }
};

Value multiplied(Writer& writer, const Matrices& left, const Matrices& right) {
  const Exprs batch(left.value.shape.begin(), left.value.shape.end() - 2);
  const std::string attributes = fmt::format(
      "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {0}, "
      "rhs_batching_dimensions = {0}, lhs_contracting_dimensions = [{1}], "
      "rhs_contracting_dimensions = [{2}]>, {3}",
      list_of(first_axes(batch.size())), left.inner_axis(), right.inner_axis(), kPrecision);
  return writer.op("dot_general", {left.value, right.value}, left.value.dtype,
                   joined({batch, {left.width(), right.width()}}), attributes);
}

/// Cuts the summed axis into `count` equal blocks, which become the last axis of the batch.
Matrices in_blocks(Writer& writer, const Matrices& whole, const Expr& count) {
  const std::int64_t axis = whole.inner_axis();
  const Expr length = (whole.depth() + count - 1) / count;
  std::vector<Padding> paddings(whole.value.shape.size());
  paddings[axis].high = length * count - whole.depth();
  Exprs shape = whole.value.shape;
  shape[axis] = length;
  shape.insert(shape.begin() + axis, count);
  Axes order = first_axes(shape.size());
  if (whole.ends_inner) std::swap(order[axis - 1], order[axis]);
  const Value padded = writer.pad(whole.value, number(whole.value.dtype, 0), paddings);
  return {writer.transpose(writer.reshape(padded, shape), order), whole.ends_inner};
}

/// The error of XLA's products grows with their depth, and fastest in one with a vector, whose
/// terms it adds one by one. So a deep float32 product is a sum of shallow ones.
Value multiplied_in_blocks(Writer& writer, const Matrices& left, const Matrices& right) {
  constexpr std::int64_t kDeepestWithVector = 1 << 12;
  constexpr std::int64_t kDeepestWithMatrix = 1 << 16;
  constexpr std::int64_t kShortestBlock = 256;
  const Expr narrowest = minimum(left.width(), right.width());
  const Expr deepest = select(le(narrowest, 1), kDeepestWithVector, kDeepestWithMatrix);
  // The blocks' products are then a quarter of the larger operand at most.
  const Expr block = maximum(narrowest * 4, kShortestBlock);
  const Expr count =
      writer.simplified(select(le(left.depth(), deepest), 1, maximum(left.depth() / block, 1)));
  if (left.value.dtype != DType::Float32 || count == 1) return multiplied(writer, left, right);
  const Matrices rows = in_blocks(writer, left, count);
  const Value parts = multiplied(writer, rows, in_blocks(writer, right, count));
  return writer.reduce(Reduction::Sum, parts, {std::ssize(parts.shape) - 3});
}

/// A `dot_general` of operands that use no other variables than two given sides.
class Dot {
 public:
  Dot(const Nest& nest, const Sides& sides, const Exprs& summed) : summed_(summed) {
    for (const int s : {0, 1}) variables_[s] = nest.variables_in(sides[s].parts());
    shared_ = common(variables_[0], variables_[1]);
  }

  const Exprs& shared() const { return shared_; }

  /// A batch of products with a vector is no larger than its matrices, and fuses as a reduction.
  bool is_worthwhile() const {
    const bool has_rows = !free_of(variables_[0]).empty();
    const bool has_columns = !free_of(variables_[1]).empty();
    return !common(shared_, summed_).empty() &&
           (is_subset(shared_, summed_) ? has_rows || has_columns : has_rows && has_columns);
  }

  /// The operands become batches of matrices, each way round as it lies: XLA's CPU back end copies
  /// any others.
  Field operator()(Nest& nest, const Expr& left, const Expr& right) const {
    const Exprs right_only = without(common(summed_, variables_[1]), shared_);
    const std::array fields = {
        operand(nest, left, variables_[0], without(summed_, joined({shared_, right_only}))),
        operand(nest, right, variables_[1], right_only)};
    const auto size = [&](const Field& field) {
      return estimate(loops_of(nest.loops(), field.variables));
    };
    const Exprs order = common(fields[size(fields[0]) < size(fields[1])].variables, shared_);
    const Exprs batch = without(order, summed_);
    const Exprs inner = common(order, summed_);
    const Exprs depth = {product_of(nest.extents_of(inner))};

    std::vector<Matrices> matrices;
    Exprs variables = batch;
    for (const Field& field : fields) {
      const Exprs free = free_of(field.variables);
      const Exprs width = {product_of(nest.extents_of(free))};
      const bool ends_inner = contains(inner, without(field.variables, batch).back());
      const Value value = nest.writer().reshape(
          nest.aligned(field,
                       joined({batch, ends_inner ? free : inner, ends_inner ? inner : free})),
          joined({nest.extents_of(batch), ends_inner ? width : depth, ends_inner ? depth : width}));
      matrices.push_back({value, ends_inner});
      variables = joined({variables, free});
    }
    const Value sum = multiplied_in_blocks(nest.writer(), matrices[0], matrices[1]);
    return {nest.writer().reshape(sum, nest.extents_of(variables)), variables};
  }

 private:
  Exprs free_of(const Exprs& variables) const {
    return without(variables, joined({shared_, summed_}));
  }

  static Field operand(Nest& nest, const Expr& e, const Exprs& variables, const Exprs& own_sums) {
    const Field field = nest.evaluate(e);
    const Exprs all = united(field.variables, variables);
    return nest.reduced(Reduction::Sum, {nest.aligned(field, all), all}, own_sums);
  }

  Exprs summed_;
  std::array<Exprs, 2> variables_;
  Exprs shared_;
};

/// Whether the product's terms are those of the source, whatever their values.
bool is_literal(const Term& term, const Term& invariants) {
  return term.factors.size() == 2 && invariants.factors.empty() && term.conditions.empty() &&
         std::ranges::none_of(term.factors, [](const Factor& factor) {
           return factor.is_partial || factor.divisor();
         });
}

}  // namespace

std::optional<Field> as_dot(Nest& nest, const Update& update) {
  const Exprs summed = without(variables_of(nest.loops()), nest.variables_in(update.index));
  Term invariants = Term::of(update, summed);
  const Term term = invariants.take(summed);
  std::optional<Sides> sides = smallest_split(nest, term);
  if (!sides) return std::nullopt;
  const Dot dot(nest, *sides, summed);
  if (!dot.is_worthwhile()) return std::nullopt;

  // A condition that both sides can see makes both zero, which keeps a skipped NaN out.
  for (const Expr& condition : term.conditions) {
    if (!is_subset(nest.variables_in({condition}), dot.shared())) continue;
    for (Term& side : *sides) side.conditions = united(side.conditions, {condition});
  }
  if (!is_literal(term, invariants) || !is_subset(summed, dot.shared()))
    nest.emission().is_regrouped = true;
  const Field sum = dot(nest, operand_of((*sides)[0]), operand_of((*sides)[1]));
  return times_invariants(nest, sum, invariants, conjunction(term.conditions));
}

}  // namespace opwright::stablehlo
