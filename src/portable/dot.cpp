#include "portable/dot.h"

#include <algorithm>
#include <array>

#include "analysis/contraction.h"
#include "analysis/estimate.h"
#include "ir/traverse.h"
#include "portable/product.h"

namespace opwright::portable {
namespace {

/// The policy for a `dot_general`: the contraction whose two tensors are smallest. Nothing, if that
/// is a batch of products with a vector, which is no larger than its matrices and fuses as a
/// reduction.
std::optional<Contraction> choose_contraction(const Term& term, const Loops& loops,
                                              const Exprs& summed) {
  const std::vector<Contraction> all = contractions_of(term, loops, summed);
  const auto size = [&](const Term& side) {
    return estimate(loops_of(loops, variables_in(loops, side.parts())));
  };
  const auto best = std::ranges::min_element(
      all, {}, [&](const Contraction& each) { return size(each.left) + size(each.right); });
  if (best == all.end() || best->shared(best->inner).empty()) return std::nullopt;
  const bool is_worthwhile = best->shared(best->batch).empty()
                                 ? !best->rows.empty() || !best->columns.empty()
                                 : best->has_rows_and_columns();
  return is_worthwhile ? std::optional(*best) : std::nullopt;
}

/// A batch of matrices, whose last axis or the one before it is summed.
struct Matrices {
  Value value;
  bool ends_inner = false;

  std::int64_t inner_axis() const { return std::ssize(value.shape) - (ends_inner ? 1 : 2); }
  const Expr& depth() const { return value.shape[inner_axis()]; }
  const Expr& width() const { return value.shape[value.shape.size() - (ends_inner ? 2 : 1)]; }
};

Value multiplied(Builder& builder, const Matrices& left, const Matrices& right) {
  return builder.matmul(left.value, right.value, !left.ends_inner, right.ends_inner);
}

/// Cuts the summed axis into `count` equal blocks, which become the last axis of the batch.
Matrices in_blocks(Builder& builder, const Matrices& whole, const Expr& count) {
  const std::int64_t axis = whole.inner_axis();
  const Expr length = ceil_div(whole.depth(), count);
  std::vector<Padding> paddings(whole.value.shape.size());
  paddings[axis].high = length * count - whole.depth();
  Exprs shape = whole.value.shape;
  shape[axis] = length;
  shape.insert(shape.begin() + axis, count);
  Axes order = first_axes(shape.size());
  if (whole.ends_inner) std::swap(order[axis - 1], order[axis]);
  const Value padded = builder.pad(whole.value, number(whole.value.dtype, 0), paddings);
  return {builder.transpose(builder.reshape(padded, shape), order), whole.ends_inner};
}

/// The error of XLA's products grows with their depth, and fastest in one with a vector, whose
/// terms it adds one by one. So a deep float32 product is a sum of shallow ones.
Value multiplied_in_blocks(Builder& builder, const Matrices& left, const Matrices& right) {
  constexpr std::int64_t kDeepestWithVector = 1 << 12;
  constexpr std::int64_t kDeepestWithMatrix = 1 << 16;
  constexpr std::int64_t kShortestBlock = 256;
  const Expr narrowest = minimum(left.width(), right.width());
  const Expr deepest = select(le(narrowest, 1), kDeepestWithVector, kDeepestWithMatrix);
  // The blocks' products are then a quarter of the larger operand at most.
  const Expr block = maximum(narrowest * 4, kShortestBlock);
  const Expr count =
      builder.simplified(select(le(left.depth(), deepest), 1, maximum(left.depth() / block, 1)));
  if (left.value.dtype != DType::Float32 || count == 1) return multiplied(builder, left, right);
  // Only XLA learns the sizes in time to drop the copies. A host that lowers each call as it comes
  // can do so again for one that is deep.
  if (!as_integer(count) && !builder.target().is_xla) {
    if (builder.target().knows_scalars) builder.assume(le(left.depth(), deepest));
    return multiplied(builder, left, right);
  }
  const Matrices rows = in_blocks(builder, left, count);
  const Value parts = multiplied(builder, rows, in_blocks(builder, right, count));
  return builder.reduce(Reduction::Sum, parts, {std::ssize(parts.shape) - 3});
}

/// An operand, summed over `own`.
Field operand_of(Nest& nest, const Term& side, const Exprs& own) {
  const Field field = nest.evaluate(side.masked());
  const Exprs all = united(field.variables, nest.variables_in(side.parts()));
  return nest.reduced(Reduction::Sum, {nest.aligned(field, all), all}, own);
}

/// The operands become batches of matrices, each way round as it lies: XLA's CPU back end copies
/// any others.
Field dot(Nest& nest, const Contraction& product) {
  const Exprs summed = variables_of(product.inner);
  const Exprs shared = product.shared(nest.loops());
  const Exprs of_right = variables_in(product.inner, product.right.parts());
  const std::array fields = {operand_of(nest, product.left, without(summed, of_right)),
                             operand_of(nest, product.right, without(of_right, shared))};
  const auto size = [&](const Field& field) {
    return estimate(loops_of(nest.loops(), field.variables));
  };
  const Exprs order = common(fields[size(fields[0]) < size(fields[1])].variables, shared);
  const Exprs batch = without(order, summed);
  const Exprs inner = common(order, summed);
  const Exprs depth = {product_of(nest.extents_of(inner))};
  std::vector<Matrices> matrices;
  Exprs variables = batch;
  for (const Field& field : fields) {
    const Exprs free = without(field.variables, shared);
    const Exprs width = {product_of(nest.extents_of(free))};
    const bool ends_inner = contains(inner, without(field.variables, batch).back());
    const Value value = nest.builder().reshape(
        nest.aligned(field, joined({batch, ends_inner ? free : inner, ends_inner ? inner : free})),
        joined({nest.extents_of(batch), ends_inner ? width : depth, ends_inner ? depth : width}));
    matrices.push_back({value, ends_inner});
    variables = joined({variables, free});
  }
  const Value sum = multiplied_in_blocks(nest.builder(), matrices[0], matrices[1]);
  return {nest.builder().reshape(sum, nest.extents_of(variables)), variables};
}

/// Whether the product's terms are those of the source, whatever their values.
bool is_literal(const Term& term, const Term& invariants) {
  return term.factors.size() == 2 && invariants.factors.empty() && term.conditions.empty() &&
         std::ranges::none_of(term.factors, [](const Factor& factor) {
           return factor.is_partial || factor.divisor;
         });
}

}  // namespace

std::optional<Field> as_dot(Nest& nest, const Update& update) {
  const Exprs summed = without(variables_of(nest.loops()), nest.variables_in(update.index));
  Term invariants = Term::of(update, summed);
  const Term term = invariants.take(summed);
  std::optional<Contraction> product = choose_contraction(term, nest.loops(), summed);
  if (!product) return std::nullopt;
  const Exprs shared = product->shared(nest.loops());
  // A condition that both sides can see makes both zero, which keeps a skipped NaN out.
  for (const Expr& condition : term.conditions) {
    if (!is_subset(nest.variables_in({condition}), shared)) continue;
    for (Term* side : {&product->left, &product->right})
      side->conditions = united(side->conditions, {condition});
  }
  if (!is_literal(term, invariants) || !is_subset(summed, shared))
    nest.emission().is_regrouped = true;
  return times_invariants(nest, dot(nest, *product), invariants, conjunction(term.conditions));
}

}  // namespace opwright::portable
