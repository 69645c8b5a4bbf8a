#include "hooks/matrix_form.h"

#include <algorithm>
#include <optional>

#include "analysis/facts.h"
#include "ir/traverse.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

/// A loop of the source, as one that starts at 0 and whose extent is fixed.
struct Straight {
  Loop loop;
  /// Its variable, in terms of the source's.
  Expr position;
  bool is_summed = false;
  /// Whether no fixed extent was found, so that nothing may depend on it.
  bool is_ragged = false;
};

/// Makes a nest rectangular. A loop of a fixed extent is shifted, and another is widened to all
/// that it ever covers, under a condition.
class Straightener {
 public:
  Straightener(const Program& program, const Loops& loops, const Exprs& summed)
      : facts_(program), variables_(variables_of(loops)), summed_(summed) {
    for (const Loop& loop : loops) add(loop);
  }

  std::vector<Straight> straight;
  Exprs conditions;
  Loops around;
  /// Whether a sum runs over a ragged loop, or decides its bounds.
  bool sums_ragged = false;

  Expr operator()(const Expr& e) const { return Substitution(variables_of(done_), values_)(e); }

 private:
  bool is_fixed(const Expr& e) const { return !e->reads_memory && !uses_any(e, variables_); }

  std::optional<Loop> widen(const Loop& loop) const {
    const std::optional<Expr> begin = facts_.extreme(loop.begin, done_, -1);
    const std::optional<Expr> end = facts_.extreme(loop.end, done_, 1);
    if (!begin || !end || !is_fixed(*begin) || !is_fixed(*end)) return std::nullopt;
    return Loop{loop.variable, *begin, *end, loop.span};
  }

  void add(const Loop& loop) {
    const bool is_summed = contains(summed_, loop.variable);
    const bool follows_sum = uses_any(loop.begin, summed_) || uses_any(loop.end, summed_);
    std::optional<Loop> covered = loop;
    if (!is_fixed(canonical(loop.extent())) || (follows_sum && !is_summed)) {
      covered = widen(loop);
      if (covered) append(conditions, {le(loop.begin, loop.variable), lt(loop.variable, loop.end)});
    }
    sums_ragged |= !covered && (is_summed || follows_sum);
    const Loop range = covered.value_or(loop);
    const Expr own = variable(loop.variable->name);
    straight.push_back({{own, 0, maximum(canonical(range.extent()), 0), loop.span},
                        loop.variable - range.begin,
                        is_summed,
                        !covered});
    if (!is_summed) around.push_back(follows_sum ? range : loop);
    values_.push_back((*this)(range.begin) + own);
    done_.push_back(loop);
  }

  Facts facts_;
  Exprs variables_;
  const Exprs& summed_;
  Loops done_;
  Exprs values_;
};

/// Gives a condition to the operands that need no further loop for it. One that tells the terms of
/// the sum apart has to go to an operand even so. Returns whether any took it.
bool apply_condition(const Expr& condition, const std::vector<Straight>& loops, Term& left,
                     Term& right) {
  const auto growth = [&](const Term& operand) {
    return std::ranges::count_if(loops, [&](const Straight& each) {
      const Expr& v = each.loop.variable;
      return !each.is_summed && uses(condition, v) && !operand.uses(v);
    });
  };
  const bool is_inner = std::ranges::any_of(loops, [&](const Straight& each) {
    return each.is_summed && uses(condition, each.loop.variable);
  });
  const auto on_left = growth(left);
  const auto on_right = growth(right);
  if (on_left == 0 || (is_inner && on_left <= on_right)) left.conditions.push_back(condition);
  if (on_right == 0 || (is_inner && on_right < on_left)) right.conditions.push_back(condition);
  return is_inner || on_left == 0 || on_right == 0;
}

bool collides_by_data(const Sum& sum, const ProductTerm& term, const Exprs& summed) {
  const auto is_shared = [&](const Expr& v) { return uses(term.left, v) && uses(term.right, v); };
  return sum.scatters_by_data && std::ranges::none_of(summed, is_shared);
}

}  // namespace

MatrixForm matrix_form(const Program& program, const Sum& sum, const ProductTerm& term) {
  constexpr const char* kRagged = "the bounds of its loops depend on data, or cannot be bounded";
  const Loops loops = joined({sum.loops, term.deeper});
  const Exprs summed = joined({sum.summed, variables_of(term.deeper)});
  if (!is_float(term.left->type)) return {.obstacle = "its operands are integers"};
  if (collides_by_data(sum, term, summed))
    return {.obstacle = "data decides which of its terms are added together"};
  const Straightener straighten(program, loops, summed);
  if (straighten.sums_ragged) return {.obstacle = kRagged};

  Term left{term.left->type, {{straighten(term.left)}}};
  Term right{term.left->type, {{straighten(term.right)}}};
  Exprs of_total;
  Expr is_read = boolean(true);
  for (const Exprs* conditions : {&term.conditions, &straighten.conditions}) {
    for (const Expr& condition : *conditions) {
      const Expr straight = straighten(condition);
      if (!apply_condition(straight, straighten.straight, left, right))
        of_total.push_back(straight);
      if (!uses_any(condition, summed)) is_read = is_read & condition;
    }
  }
  Loops own;
  Exprs inner;
  ExprMap<Expr> positions;
  for (const auto& [loop, position, is_summed, is_ragged] : straighten.straight) {
    if (!is_summed && !left.uses(loop.variable) && !right.uses(loop.variable)) {
      std::erase_if(of_total, [&v = loop.variable](const Expr& e) { return uses(e, v); });
      continue;
    }
    if (is_ragged) return {.obstacle = kRagged};
    own.push_back(loop);
    if (is_summed) inner.push_back(loop.variable);
    positions[loop.variable] = position;
  }
  MatrixForm form{Contraction::of(left, right, own, inner), {}, is_read, straighten.around};
  form.outer.conditions = of_total;
  // In the order in which the operands' axes use them, so that an operand that is an array already
  // needs no copy, and the source's order of loops does not matter.
  const Exprs axes = indices_read({right.product(), left.product()});
  for (Loops* group : {&form.batch, &form.rows, &form.inner, &form.columns})
    *group = in_order_of(axes, std::move(*group));
  for (const Loops* group : {&form.batch, &form.rows, &form.columns}) {
    for (const Loop& loop : *group) form.index.push_back(positions.at(loop.variable));
  }
  return form;
}

}  // namespace opwright
