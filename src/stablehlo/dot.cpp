#include "stablehlo/dot.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "analysis/access.h"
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
    const double size = likely_iterations(loops_of(nest.loops(), variables[0])) +
                        likely_iterations(loops_of(nest.loops(), variables[1]));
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
      return likely_iterations(loops_of(nest.loops(), field.variables));
    };
    const Exprs order = common(fields[size(fields[0]) < size(fields[1])].variables, shared_);
    const Exprs batch = without(order, summed_);
    const Exprs inner = common(order, summed_);
    const Exprs depth = {product_of(nest.extents_of(inner))};

    Values matrices;
    Axes contracted;
    Exprs variables = batch;
    Exprs shape = nest.extents_of(batch);
    for (const Field& field : fields) {
      const Exprs free = free_of(field.variables);
      const Exprs width = {product_of(nest.extents_of(free))};
      const bool ends_inner = contains(inner, without(field.variables, batch).back());
      matrices.push_back(nest.writer().reshape(
          nest.aligned(field,
                       joined({batch, ends_inner ? free : inner, ends_inner ? inner : free})),
          joined(
              {nest.extents_of(batch), ends_inner ? width : depth, ends_inner ? depth : width})));
      contracted.push_back(std::ssize(batch) + (ends_inner ? 1 : 0));
      variables = joined({variables, free});
      shape = joined({shape, width});
    }
    const std::string attributes = fmt::format(
        "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {0}, "
        "rhs_batching_dimensions = {0}, lhs_contracting_dimensions = [{1}], "
        "rhs_contracting_dimensions = [{2}]>, {3}",
        list_of(first_axes(batch.size())), contracted[0], contracted[1], kPrecision);
    const Value sum = nest.writer().op("dot_general", matrices, left->type, shape, attributes);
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

/// The sum of a product in which one side's zeros stand for skipped terms, and the other side has
/// infinities or NaNs. `is_exposed` says which sides meet such zeros.
///
/// Those values are replaced by their signs, and two more products count them: all that a sum
/// takes, and the positive terms less the negative. It is infinite if the counts agree, and else
/// NaN.
Value exact_sum(Nest& nest, const Dot& dot, const Sides& sides, std::array<bool, 2> is_exposed,
                const Exprs& variables) {
  const auto real = [&](double value) { return number(sides[0].type, value); };
  const auto one_if = [&](const Expr& condition) { return select(condition, real(1), real(0)); };
  const auto sign = [&](const Expr& x) { return one_if(lt(real(0), x)) - one_if(lt(x, real(0))); };
  const auto is_finite = [&](const Expr& x) { return lt(make(Op::Abs, {x}), real(INFINITY)); };
  const auto product = [&](const std::array<Expr, 2>& operands) {
    return nest.aligned(dot(nest, operands[0], operands[1]), variables);
  };
  Writer& writer = nest.writer();
  const Exprs shape = nest.extents_of(variables);
  const Value zeros = writer.splat(real(0), shape);
  Value count = zeros;
  Value balance = zeros;
  std::array<Expr, 2> finite = {operand_of(sides[0]), operand_of(sides[1])};
  for (const int s : {0, 1}) {
    if (!is_exposed[s]) continue;
    const Expr x = operand_of(sides[s]);
    finite[s] = select(is_finite(x), x, sign(x));
    std::array<Expr, 2> pair;
    pair[s] = one_if(~is_finite(x));
    pair[1 - s] = one_if(conjunction(sides[1 - s].conditions));
    count = writer.join(Reduction::Sum, count, product(pair));
    pair[s] = pair[s] * sign(x);
    pair[1 - s] = sign(operand_of(sides[1 - s]));
    balance = writer.join(Reduction::Sum, balance, product(pair));
  }
  const Value agree = writer.compare("EQ", writer.map("abs", {balance}), count);
  const Value excess = writer.map(
      "multiply", {writer.select(agree, balance, zeros), writer.splat(real(INFINITY), shape)});
  const Value sum = product(finite);
  return writer.select(writer.compare("EQ", count, zeros), sum, writer.map("add", {sum, excess}));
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

  // A condition that both sides can see makes both zero. Any other leaves one side exposed.
  std::array<bool, 2> is_exposed = {};
  for (const int s : {0, 1}) {
    for (const Expr& condition : common(term.conditions, (*sides)[1 - s].conditions)) {
      Term& side = (*sides)[s];
      if (is_subset(nest.variables_in({condition}), dot.shared())) {
        side.conditions = united(side.conditions, {condition});
      } else {
        is_exposed[s] = !side.factors.empty();
      }
    }
  }
  Field sum = dot(nest, operand_of((*sides)[0]), operand_of((*sides)[1]));
  if (is_exposed[0] || is_exposed[1]) {
    Writer& writer = nest.writer();
    const Value has_nan = writer.reduce(Reduction::Max, writer.compare("NE", sum.value, sum.value),
                                        first_axes(sum.variables.size()));
    sum.value = writer.branch(has_nan, sum.value, [&] {
      Nest within = nest;
      return exact_sum(within, dot, *sides, is_exposed, sum.variables);
    });
  }
  return times_invariants(nest, sum, invariants, conjunction(term.conditions));
}

}  // namespace opwright::stablehlo
