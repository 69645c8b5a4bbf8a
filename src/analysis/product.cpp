#include "analysis/product.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/variables.h"

namespace opwright {
namespace {

/// With fewer rows or columns than this, packing the operands costs more than it saves.
constexpr double kNarrowest = 5;
constexpr double kShortestMaskedRow = 32;

bool is_product(const Expr& e) {
  return e->op == Op::Mul || e->op == Op::Scale;
}

/// The two sides of the last multiplication, and any signs.
Term as_written(const Update& update) {
  Exprs top = {update.value};
  while (top.back()->op == Op::Neg) top.push_back(top.back()[0]);
  if (!is_product(top.back())) return {};
  return Term::of(update, [&](const Expr& e) { return contains(top, e); });
}

/// A lone quotient stays one, as it has no second operand to be parted from.
Term in_factors(const Update& update) {
  return Term::of(
      update, [](const Expr& e) { return e->op == Op::Div ? is_product(e[0]) : e->op != Op::Add; });
}

/// How often the elements are used; or zero, if it is not to run in tiles.
double reuse_of(const Contraction& product, const Loops& loops) {
  if (!product.has_rows_and_columns() || product.shared(product.inner).empty()) return 0;
  // Of a product and its transpose, the one whose rows come first.
  const auto place = [&](const Loops& group) {
    return std::ranges::find(loops, group[0].variable, &Loop::variable);
  };
  if (place(product.columns) < place(product.rows)) return 0;
  const double rows = estimate(product.rows);
  const double columns = estimate(product.columns);
  return std::min(rows, columns) < kNarrowest ? 0 : rows * columns;
}

/// Moves to the left operand each condition from data that masks whole runs of a row's sums. The
/// loops that tell the runs apart join the batch, and the zeros can be skipped.
Contraction with_masked_rows(const Contraction& product, const Loops& loops, const Exprs& summed) {
  Term outer = product.outer;
  Term left = product.left;
  const Term masks =
      outer.take([](const Expr& e) { return e->type == DType::Bool && e->reads_memory; });
  left.conditions = joined({left.conditions, masks.conditions});
  Contraction masked = Contraction::of(left, product.right, loops, summed);
  masked.outer = outer;
  const bool gains = !masks.conditions.empty() && masked.has_rows_and_columns() &&
                     estimate(masked.columns) >= kShortestMaskedRow;
  return gains ? masked : product;
}

}  // namespace

std::optional<MatrixProduct> match_product(const Program& program, const Compute& stage) {
  if (stage.combine != Combine::Add || stage.updates.size() != 1) return std::nullopt;
  const Update& update = stage.updates[0];
  const Exprs kept = variables_in(stage.loops, update.index);
  const Exprs summed = without(variables_of(stage.loops), kept);
  if (!is_float(update.value->type) || kept.size() < 2 || summed.empty()) return std::nullopt;

  std::optional<MatrixProduct> best;
  double best_reuse = 0;
  for (const bool regroups : {false, true}) {
    Term term = regroups ? in_factors(update) : as_written(update);
    if (term.factors.size() < 2) continue;
    // The kernel only multiplies, so a Scale's zero is a skipped term, as a failed condition's is.
    const bool scales = std::ranges::any_of(term.factors, &Factor::is_partial);
    for (Factor& factor : term.factors) factor = {factor.value};
    for (Contraction& each : contractions_of(term, stage.loops, summed)) {
      const double reuse = reuse_of(each, stage.loops);
      if (reuse > 0 && each.outer.factors.empty())
        each = with_masked_rows(each, stage.loops, summed);
      if (reuse <= best_reuse || (!each.outer.factors.empty() && (scales || !regroups))) continue;
      const bool is_masked = !each.left.conditions.empty() || !each.right.conditions.empty();
      best = {each, scales || is_masked, regroups};
      best_reuse = reuse;
    }
  }
  if (!best) return std::nullopt;
  const Facts facts(program);
  const auto is_regular = [&](const Loop& loop) { return always_runs(facts, loop, stage.loops); };
  return std::ranges::all_of(stage.loops, is_regular) ? best : std::nullopt;
}

}  // namespace opwright
