#include "analysis/runs.h"

#include "ir/traverse.h"

namespace opwright {

std::optional<Runs> Runs::of(const Facts& facts, const Expr& e, const Loop& loop) {
  if ((e->op != Op::FloorDiv && e->op != Op::Mod) || e->type != DType::Int64 || e->reads_memory ||
      uses(e[1], loop.variable) || facts.exact_polynomial(e[0]).to_expr() != canonical(e[0])) {
    return std::nullopt;
  }
  const std::optional<Affine> line = as_affine(e[0], loop.variable);
  if (!line || !facts.proves(lt(0, line->slope)) || !facts.proves(lt(0, e[1]))) return std::nullopt;
  // With a slope above the divisor, most runs would be empty.
  if (!facts.proves(le(line->slope, e[1])) && as_integer(line->slope)) return std::nullopt;

  const auto quotient_at = [&](const Expr& v) {
    return canonical(line->slope * v + line->offset) / e[1];
  };
  const auto start_of = [&](const Expr& q) {
    return canonical(q * e[1] - line->offset + line->slope - 1) / line->slope;
  };
  const Expr q = variable(loop.variable->name + "_run");
  Runs runs;
  runs.numerator_ = e[0];
  runs.divisor_ = e[1];
  runs.quotients_ = {q, quotient_at(loop.begin), quotient_at(loop.end - 1) + 1, loop.span};
  runs.run_ = {loop.variable, maximum(loop.begin, start_of(q)), minimum(loop.end, start_of(q + 1)),
               loop.span};
  return runs;
}

Expr Runs::eliminate(const Expr& e) const {
  Substitution substitution;
  substitution.add(numerator_ / divisor_, quotients_.variable);
  substitution.add(numerator_ % divisor_, numerator_ - quotients_.variable * divisor_);
  return substitution(e);
}

}  // namespace opwright
