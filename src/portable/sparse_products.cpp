#include "portable/sparse_products.h"

#include "analysis/estimate.h"
#include "analysis/term.h"
#include "ir/traverse.h"
#include "portable/indexing.h"

namespace opwright::portable {
namespace {

/// Narrower rows cost little more than their indices, and wider ones are long sums.
constexpr std::int64_t kNarrowest = 4;
constexpr std::int64_t kWidest = 1 << 14;

/// An access that takes whole rows of a tensor, by the variable of its last axis.
struct RowAccess {
  Value matrix;
  /// It is in range, and the right one `within`.
  Expr row = 0;
  Expr within = boolean(true);
  bool is_from_data = false;
};

std::optional<RowAccess> rows_of(Nest& nest, const Value& tensor, const Exprs& index,
                                 const Expr& along) {
  if (index.size() < 2 || index.back() != along || contains(tensor.shape, 0)) return std::nullopt;
  const Expr width = nest.extents_of({along})[0];
  if (width != tensor.shape.back() || as_integer(width).value_or(0) < kNarrowest ||
      *as_integer(width) > kWidest)
    return std::nullopt;
  RowAccess access;
  for (std::size_t k = 0; k + 1 < index.size(); ++k) {
    if (uses(index[k], along)) return std::nullopt;
    const Expr& size = tensor.shape[k];
    const Expr is_inside = nest.is_inside(index[k], size);
    access.within = access.within & is_inside;
    access.row = access.row * size +
                 (is_true(is_inside) ? index[k] : minimum(maximum(index[k], 0), size - 1));
    access.is_from_data |= index[k]->reads_memory;
  }
  const Expr count = product_of(std::span(tensor.shape).first(index.size() - 1));
  access.matrix = nest.builder().reshape(tensor, {count, width});
  return access;
}

std::optional<RowAccess> rows_read(Nest& nest, const Factor& factor, const Expr& along) {
  const Expr& load = factor.value;
  if (load->op != Op::Load || factor.is_partial || factor.divisor) return std::nullopt;
  const Value& source = nest.emission().tensors.at(load->tensor);
  return source.dtype == load->type ? rows_of(nest, source, load->args, along) : std::nullopt;
}

/// The values of `e` at every iteration of some loops, as a vector.
Value listed(Nest& nest, const Expr& e, const Exprs& variables) {
  return nest.builder().reshape(nest.aligned(nest.evaluate(e), variables),
                                {product_of(nest.extents_of(variables))});
}

double rows_in(const RowAccess& access) {
  return static_cast<double>(estimate(access.matrix.shape[0]));
}

}  // namespace

std::optional<Value> as_sparse_product(Nest& nest, const Value& tensor, const Update& update) {
  if (update.index.empty() || !contains(variables_of(nest.loops()), update.index.back()))
    return std::nullopt;
  const Expr& along = update.index.back();
  Term weight = Term::of(update, {along});
  const Term varying = weight.take({along});
  if (varying.factors.size() != 1 || !varying.conditions.empty()) return std::nullopt;
  const std::optional<RowAccess> written = rows_of(nest, tensor, update.index, along);
  const std::optional<RowAccess> read = rows_read(nest, varying.factors[0], along);
  if (!written || !read || !written->is_from_data || !read->is_from_data) return std::nullopt;
  Builder& b = nest.builder();
  const Exprs terms = without(variables_of(nest.loops()), {along});
  const bool is_sorted = terms.size() == 1 && nest.emission().is_segment(written->row);
  // Else a row with many terms, which is common, would have the whole call run again.
  if (!is_sorted && !b.target().has_control_flow) return std::nullopt;

  const Expr weights =
      select(conjunction(weight.conditions) & written->within,
             weight.product() * cast(weight.type, read->within), number(weight.type, 0));
  const Values operands = {read->matrix, listed(nest, written->row, terms),
                           listed(nest, read->row, terms), listed(nest, weights, terms)};
  const Expr& count = written->matrix.shape[0];
  const auto usual = [&] {
    const Value sum = b.op(Primitive::SparseProduct, operands, tensor.dtype, written->matrix.shape,
                           {{"count", count}, {"is_sorted", boolean(is_sorted)}});
    return b.accumulate(Reduction::Sum, tensor, b.reshape(sum, tensor.shape));
  };
  const auto careful = [&] {
    return Nest(nest.emission(), nest.loops()).apply(tensor, Reduction::Sum, update);
  };
  nest.emission().is_regrouped = true;
  if (tensor.dtype != DType::Float32) return usual();
  const Value is_long = has_long_run(b, operands[1], count);
  return b.target().has_control_flow ? b.branch(is_long, careful, usual)
                                     : b.unless(is_long, usual(), careful);
}

std::optional<Field> as_sampled_product(Nest& nest, const Update& update) {
  const Exprs summed = without(variables_of(nest.loops()), nest.variables_in(update.index));
  if (summed.size() != 1) return std::nullopt;
  Term invariants = Term::of(update, summed);
  const Term term = invariants.take(summed);
  if (term.factors.size() != 2 || !term.conditions.empty() || !invariants.factors.empty())
    return std::nullopt;
  std::optional<RowAccess> left = rows_read(nest, term.factors[0], summed[0]);
  std::optional<RowAccess> right = rows_read(nest, term.factors[1], summed[0]);
  if (!left || !right) return std::nullopt;
  if (!is_true(left->within)) std::swap(left, right);
  if (!is_true(left->within) || !(left->is_from_data || right->is_from_data)) return std::nullopt;

  // A row out of range is zeros, which an infinity in the other makes NaN. Of the two matrices,
  // the smaller is passed over once more for that.
  Builder& b = nest.builder();
  const bool has_spare = !is_true(right->within) && rows_in(*right) <= rows_in(*left);
  if (has_spare) {
    right->row = select(right->within, right->row, right->matrix.shape[0]);
    right->matrix = b.pad(right->matrix, number(term.type, 0), {{0, 1}, {}});
  }
  const Exprs samples = without(variables_of(nest.loops()), summed);
  const Value rows = listed(nest, left->row, samples);
  Value sums = b.op(Primitive::SampledProduct,
                    {left->matrix, rows, right->matrix, listed(nest, right->row, samples)},
                    term.type, rows.shape);
  if (!is_true(right->within) && !has_spare) {
    const Value zeros = b.map(Primitive::Multiply, {left->matrix, b.like(left->matrix, 0)});
    sums = b.select(listed(nest, right->within, samples), sums,
                    b.gather(b.reduce(Reduction::Sum, zeros, {1}), rows, 0));
  }
  if (!invariants.conditions.empty())
    sums =
        b.select(listed(nest, conjunction(invariants.conditions), samples), sums, b.like(sums, 0));
  return Field{b.reshape(sums, nest.extents_of(samples)), samples};
}

}  // namespace opwright::portable
