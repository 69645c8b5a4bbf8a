#include "analysis/simplify.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/access.h"
#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// Simplifies bounds from the outside in. Returns whether the loops may run at all.
template <typename Part>
bool simplify_loops(Facts facts, Part& part, Part (*map)(Part, const ExprFunction&)) {
  for (std::size_t i = 0; i < part.loops.size();) {
    Simplifier simplify(facts);
    Loop& loop = part.loops[i];
    loop.begin = simplify(loop.begin);
    loop.end = simplify(loop.end);
    const std::optional<std::int64_t> extent = as_integer(simplify(loop.extent()));
    if (extent && *extent <= 0) return false;
    if (extent != 1) {
      facts = facts.within({loop});
      ++i;
      continue;
    }
    Substitution only_value(loop.variable, loop.begin);
    part.loops.erase(part.loops.begin() + static_cast<std::ptrdiff_t>(i));
    part = map(std::move(part), std::ref(only_value));
  }
  return true;
}

/// Along an axis of one element an index becomes 0, which would hide a plain copy from its chain.
Expr as_plain_copy(const Program& program, const Compute& stage) {
  const Expr& load = stage.init;
  if (load->op != Op::Load || load->args.size() != stage.axes.size()) return load;
  const Exprs& shape = program.tensors[stage.result].shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (load[axis] != stage.axes[axis] && (load[axis] != 0 || shape[axis] != 1)) return load;
  }
  return with_args(load, stage.axes);
}

Compute simplify_stage(const Program& program, const Facts& facts, Compute stage) {
  stage.init = Simplifier(facts.within(axis_loops(program, stage)))(stage.init);
  if (!program.steps.empty()) stage.init = as_plain_copy(program, stage);
  if (stage.is_pointwise()) return stage;

  if (!simplify_loops(facts, stage, map_updates)) stage.updates.clear();
  Simplifier simplify(facts.within(stage.loops));
  for (Update& update : stage.updates) {
    for (Expr& index : update.index) index = simplify(index);
    update.value = simplify(update.value);
    update.guard = simplify(update.guard);
  }
  std::erase_if(stage.updates, [](const Update& update) { return is_false(update.guard); });
  if (stage.is_pointwise()) stage.loops.clear();
  return stage;
}

}  // namespace

Expr Simplifier::operator()(const Expr& e) {
  if (e->op == Op::Constant) return e;
  if (const auto found = done_.find(e); found != done_.end()) return found->second;
  if (e->op == Op::Reduce) return done_[e] = reduction(e);
  Expr result = map_args(e, *this);
  if (result->type == DType::Int64) {
    result = integer(result);
  } else if (is_comparison(result->op) && result[0]->type == DType::Int64) {
    result = comparison(result);
  }
  return done_[e] = result;
}

Expr Simplifier::integer(const Expr& e) {
  const Range range = facts_.range_of(e);
  if (range.low == range.high) return range.low;
  switch (e->op) {
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Neg: return without_remainders(Polynomial::of(e)).to_expr();
    case Op::FloorDiv:
    case Op::Mod: return division(e);
    case Op::Min:
    case Op::Max:
      if (facts_.proves(le(e[0], e[1]))) return e[e->op == Op::Min ? 0 : 1];
      return facts_.proves(le(e[1], e[0])) ? e[e->op == Op::Min ? 1 : 0] : e;
    case Op::Abs: return facts_.proves(le(0, e[0])) ? e[0] : e;
    default: return e;
  }
}

/// `d * (x // d) + x % d` is `x`.
Polynomial Simplifier::without_remainders(Polynomial sum) const {
  for (const Polynomial::Term& term : std::vector(sum.terms())) {
    const auto atom = std::ranges::find(term.atoms, Op::Mod, [](const Expr& e) { return e->op; });
    if (atom == term.atoms.end()) continue;
    const Expr& dividend = (*atom)[0];
    const Expr& divisor = (*atom)[1];
    const Polynomial quotient = Polynomial::of(dividend / divisor);
    const auto [factor, rest] = sum.divide({{*atom}, 1});
    const Polynomial others = rest - (factor * Polynomial::of(divisor) * quotient);
    if (others.terms().size() < rest.terms().size() && facts_.proves(lt(0, divisor)))
      sum = others + (factor * Polynomial::of(dividend));
  }
  return sum;
}

/// `(a * x + r) // (a * k)` is `x // k`, if `r` is inside `a`. Null if there is no such `a`.
Expr Simplifier::in_lowest_terms(Op op, const Polynomial& dividend,
                                 const Polynomial::Term& divisor) {
  for (const Polynomial::Term& term : dividend.terms()) {
    if (term.coefficient <= 0 || divisor.coefficient <= 0) continue;
    Polynomial::Term common{{}, std::gcd(term.coefficient, divisor.coefficient)};
    Exprs left = term.atoms;
    for (const Expr& atom : divisor.atoms) {
      const auto found = std::ranges::find(left, atom);
      if (found == left.end()) continue;
      common.atoms.push_back(atom);
      left.erase(found);
    }
    const Expr unit = common.to_expr();
    const auto [units, rest] = dividend.divide(common);
    if (unit == 1 || !facts_.proves(inside(rest.to_expr(), unit))) continue;
    const Expr reduced =
        (*this)(make(op, {units.to_expr(), Polynomial(divisor).divide(common).quotient.to_expr()}));
    return op == Op::Mod ? canonical(unit * reduced + rest.to_expr()) : reduced;
  }
  return {};
}

Expr Simplifier::division(const Expr& e) {
  const Polynomial divisor = facts_.exact_polynomial(e[1]);
  if (!facts_.proves(lt(0, e[1]))) return e;
  Polynomial::Division parts{.rest = facts_.exact_polynomial(e[0])};
  if (divisor.terms().size() == 1) parts = parts.rest.divide(divisor.terms()[0]);
  const Expr rest = parts.rest.to_expr();
  const bool is_remainder = facts_.proves(inside(rest, e[1]));
  if (!is_remainder && divisor.terms().size() == 1) {
    if (const Expr reduced = in_lowest_terms(e->op, parts.rest, divisor.terms()[0]))
      return e->op == Op::Mod ? reduced : canonical(parts.quotient.to_expr() + reduced);
  }
  if (e->op == Op::Mod) return is_remainder ? rest : rest % e[1];
  return canonical(parts.quotient.to_expr() + (is_remainder ? 0 : rest / e[1]));
}

Expr Simplifier::comparison(const Expr& e) const {
  if (facts_.proves(e)) return boolean(true);
  return facts_.proves(~e) ? boolean(false) : e;
}

Expr Simplifier::reduction(const Expr& e) {
  const Loop loop{variable(e[0]->name), (*this)(e[1]), (*this)(e[2])};
  const std::optional<std::int64_t> extent = as_integer((*this)(loop.extent()));
  if (extent && *extent <= 1 && e->reduction < Reduction::ArgMax)
    return (*this)(unrolled(e, *extent));
  // The facts may be about an outer variable that this one shadows, so it is renamed meanwhile.
  Simplifier inner(facts_.within({loop}));
  Substitution rename(e[0], loop.variable);
  Substitution restore(loop.variable, e[0]);
  const Expr guard = inner(rename(e[3]));
  if (is_false(guard))
    return e->reduction < Reduction::ArgMax ? identity_of(e->reduction, e->type) : loop.begin - 1;
  return with_args(e, {e[0], loop.begin, loop.end, restore(guard), restore(inner(rename(e[4])))});
}

Expr unrolled(const Expr& reduction, std::int64_t extent) {
  const Expr identity = identity_of(reduction->reduction, reduction->type);
  Expr result = identity;
  for (std::int64_t k = 0; k < extent; ++k) {
    const Expr term =
        substitute(select(reduction[3], reduction[4], identity), reduction[0], reduction[1] + k);
    result = k == 0 ? term : make(joining_op(reduction->reduction), {result, term});
  }
  return result;
}

Compute simplify(const Program& program, Compute stage) {
  return simplify_stage(program, Facts(program), std::move(stage));
}

Check simplify(const Program& program, Check check) {
  const Facts facts(program);
  if (!simplify_loops(facts, check, map_expressions)) check.failure = boolean(false);
  check.failure = Simplifier(facts.within(check.loops))(check.failure);
  return check;
}

Program simplify(Program program) {
  const Facts facts(program);
  Simplifier simplify_size(facts);
  for (Tensor& tensor : program.tensors) {
    for (Expr& size : tensor.shape) size = simplify_size(size);
  }
  for (Compute& stage : computes_of(program))
    stage = simplify_stage(program, facts, std::move(stage));
  return prune(std::move(program));
}

}  // namespace opwright
