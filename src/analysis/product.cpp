#include "analysis/product.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// With fewer rows or columns than this, packing the operands costs more than it saves.
constexpr double kNarrowest = 5;

/// Splits a value into factors. Returns whether a Scale was among the multiplications.
bool factorise_value(const Expr& value, Exprs& factors) {
  constexpr std::size_t kMaxFactors = 16;
  bool scales = false;
  Exprs pending = {value};
  while (!pending.empty()) {
    const Expr e = pending.back();
    pending.pop_back();
    const bool has_room = factors.size() + pending.size() < kMaxFactors;
    if (has_room && (e->op == Op::Mul || e->op == Op::Scale)) {
      scales |= e->op == Op::Scale;
      pending.insert(pending.end(), {e[1], e[0]});
    } else if (has_room && e->op == Op::Div && (e[0]->op == Op::Mul || e[0]->op == Op::Scale)) {
      pending.insert(pending.end(), {number(e->type, 1) / e[1], e[0]});
    } else if (has_room && is_zeroed_scale(e) && e[2]->op == Op::Scale) {
      scales = true;
      pending.push_back(e[2]);
    } else if (has_room && e->op == Op::Neg) {
      pending.insert(pending.end(), {number(e->type, -1), e[0]});
    } else {
      factors.push_back(e);
    }
  }
  return scales;
}

/// Whether `value` is the product of the two operands as it stands, but for signs.
bool is_grouped_as(const Expr& value, const MatrixProduct& product) {
  if (value->op == Op::Neg) return is_grouped_as(value[0], product);
  if (!product.outer.factors.empty() || (value->op != Op::Mul && value->op != Op::Scale))
    return false;
  const auto is_operand = [](const Expr& part, const Operand& operand) {
    const auto is_sign = [](const Expr& factor) { return is_constant(factor, -1); };
    Exprs factors = operand.factors;
    std::erase_if(factors, is_sign);
    Expr rest = part;
    for (; factors.size() > 1; factors.pop_back(), rest = rest[0]) {
      if ((rest->op != Op::Mul && rest->op != Op::Scale) || rest[1] != factors.back()) return false;
    }
    return factors.size() == 1 && (rest == factors[0] || rest == -factors[0]);
  };
  return (is_operand(value[0], product.left) && is_operand(value[1], product.right)) ||
         (is_operand(value[1], product.left) && is_operand(value[0], product.right));
}

/// How many iterations `side` would newly depend on if it took `part`.
double growth(const Operand& side, const Expr& part, const Loops& loops) {
  Loops added = loops_used(loops, part);
  std::erase_if(added, [&](const Loop& loop) { return side.uses(loop.variable); });
  return estimate(added);
}

/// The product in which `row` is among the rows and `column` among the columns.
std::optional<MatrixProduct> separate(const Operand& all, const Loops& outputs, const Loops& inner,
                                      const Expr& row, const Expr& column) {
  MatrixProduct product{.inner = inner};
  const Exprs summed = variables_of(inner);
  Operand neither;
  for (const auto member : {&Operand::factors, &Operand::conditions}) {
    for (const Expr& part : all.*member) {
      const bool left = uses(part, row);
      const bool right = uses(part, column);
      if (left && right && uses_any(part, summed)) return std::nullopt;
      Operand& side = left && right ? product.outer
                      : left        ? product.left
                      : right       ? product.right
                                    : neither;
      (side.*member).push_back(part);
    }
  }
  for (const auto member : {&Operand::factors, &Operand::conditions}) {
    for (const Expr& part : neither.*member) {
      const bool left = growth(product.left, part, outputs) <= growth(product.right, part, outputs);
      ((left ? product.left : product.right).*member).push_back(part);
    }
  }
  const auto is_shared = [&](const Expr& v) {
    return product.left.uses(v) && product.right.uses(v);
  };
  if (std::ranges::none_of(summed, is_shared)) return std::nullopt;
  for (const Loop& loop : outputs) {
    const bool left = product.left.uses(loop.variable);
    const bool right = product.right.uses(loop.variable);
    (left == right ? product.batch : left ? product.rows : product.columns).push_back(loop);
  }
  return product;
}

}  // namespace

bool is_zeroed_scale(const Expr& e) {
  return e->op == Op::Select && is_constant(e[1], 0) && e[0]->op == Op::And &&
         e[0][1]->op == Op::Ne && e[0][1][0]->op == Op::Scale && e[0][1] == is_nan(e[0][1][0]);
}

Expr Operand::product(DType type) const {
  Expr all = number(type, 1);
  for (const Expr& factor : factors) all = all * factor;
  return all;
}

Expr Operand::value(DType type) const {
  return select(conjunction(conditions), product(type), number(type, 0));
}

bool Operand::uses(const Expr& variable) const {
  const auto has = [&](const Expr& part) { return opwright::uses(part, variable); };
  return std::ranges::any_of(factors, has) || std::ranges::any_of(conditions, has);
}

std::optional<MatrixProduct> match_product(const Program& program, const Compute& stage) {
  if (stage.combine != Combine::Add || stage.updates.size() != 1) return std::nullopt;
  const Update& update = stage.updates[0];
  Operand all{.conditions = flatten(Op::And, update.guard)};
  const bool scales = factorise_value(update.value, all.factors);
  if (!is_float(update.value->type) || all.factors.size() < 2) return std::nullopt;

  const Facts facts(program);
  Loops outputs;
  Loops inner;
  for (const Loop& loop : stage.loops) {
    if (!is_static(loop, stage.loops) || !facts.proves(lt(loop.begin, loop.end)))
      return std::nullopt;
    const auto names = [&](const Expr& index) { return uses(index, loop.variable); };
    (std::ranges::any_of(update.index, names) ? outputs : inner).push_back(loop);
  }

  std::optional<MatrixProduct> best;
  double best_reuse = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    for (std::size_t j = i + 1; j < outputs.size(); ++j) {
      auto product = separate(all, outputs, inner, outputs[i].variable, outputs[j].variable);
      if (!product || (scales && !product->outer.factors.empty())) continue;
      const double rows = estimate(product->rows);
      const double columns = estimate(product->columns);
      if (std::min(rows, columns) < kNarrowest || rows * columns <= best_reuse) continue;
      product->skips_terms =
          scales || !product->left.conditions.empty() || !product->right.conditions.empty();
      product->regroups = !is_grouped_as(update.value, *product);
      best = std::move(product);
      best_reuse = rows * columns;
    }
  }
  return best;
}

}  // namespace opwright
