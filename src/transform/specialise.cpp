#include "transform/specialise.h"

#include <algorithm>
#include <utility>

#include "analysis/simplify.h"
#include "ir/evaluate.h"
#include "ir/traverse.h"
#include "transform/size_questions.h"

namespace opwright {
namespace {

void make_size_checks(Program& program, Specialisation& sizes) {
  std::erase_if(program.checks, [&](const Check& check) {
    const auto is_known = [&](const Expr& e) { return sizes.knows(e); };
    if (!check.loops.empty() || !std::ranges::all_of(expressions_of(check), is_known)) return false;
    if (!sizes.decide(check.failure)) return true;
    throw error_of(check, mapped(check.details, [&](const Expr& e) { return sizes.peek(e); }));
  });
}

void add_terms(const Expr& condition, bool holds, Exprs& terms) {
  if (condition->op == Op::Not) return add_terms(condition[0], !holds, terms);
  if (condition->op == (holds ? Op::And : Op::Or)) {
    for (const Expr& operand : condition->args) add_terms(operand, holds, terms);
  } else if (condition->op == Op::Ne && !holds && condition[0]->type == DType::Int64) {
    terms.push_back(eq(condition[0], condition[1]));
  } else if (condition->op != Op::And && condition->op != Op::Or) {
    terms.push_back(holds ? condition : ~condition);
  }
}

/// An equation of two products, as a reshape gives, without the factors that they share.
Expr cancelled(const Expr& equation) {
  Polynomial left = Polynomial::of(equation[0]);
  Polynomial right = Polynomial::of(equation[1]);
  if (left.terms().size() != 1 || right.terms().size() != 1) return equation;
  const Exprs atoms = left.terms()[0].atoms;
  for (const Expr& atom : atoms) {
    if (!contains(right.terms()[0].atoms, atom)) continue;
    left = left.divide({{atom}, 1}).quotient;
    right = right.divide({{atom}, 1}).quotient;
  }
  return left.terms()[0].atoms.size() == atoms.size() ? equation
                                                      : eq(left.to_expr(), right.to_expr());
}

/// Simplifies each assumption by those before it, so that its atoms are spelled as the stages' are.
void normalise_assumptions(Program& program, Specialisation& sizes) {
  Exprs terms;
  for (const Expr& assumption : std::exchange(program.assumptions, {}))
    add_terms(assumption, true, terms);
  for (const Expr& term : Exprs(terms)) {
    if (term->op != Op::Eq || term[0]->type != DType::Int64) continue;
    const Expr shorter = cancelled(term);
    if (shorter != term && sizes.may_assume(shorter)) terms.push_back(shorter);
  }
  for (const Expr& term : Exprs(terms)) {
    if (term->op != Op::Eq || term[0]->op != Op::Mod || term[1] != 0) continue;
    const Expr divisor = term[0][1];
    if (sizes.decide(ne(divisor, 0)))
      terms.push_back(eq(term[0][0], divisor * (term[0][0] / divisor)));
  }
  std::ranges::stable_sort(terms, {}, [](const Expr& e) { return e->depth; });
  Facts facts(program);
  for (const Expr& term : terms) {
    const Expr simple = Simplifier(facts)(term);
    if (simple->op == Op::Constant) continue;
    facts.assume(simple);
    program.assumptions.push_back(simple);
  }
}

/// A symbol and what it equals; of two symbols, the later one goes.
std::optional<std::pair<Expr, Expr>> find_definition(const Program& program) {
  for (const Expr& assumption : program.assumptions) {
    if (assumption->op != Op::Eq || assumption[0]->type != DType::Int64) continue;
    for (const int side : {0, 1}) {
      const Expr& symbol = assumption[side];
      const Expr& value = assumption[1 - side];
      if (symbol->op == Op::Variable && !uses(value, symbol) &&
          (value->op != Op::Variable || value->id < symbol->id)) {
        return std::pair(symbol, value);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Program specialise(Program program, Specialisation& sizes) {
  make_size_checks(program, sizes);
  program = ask_about_sizes(std::move(program), sizes);
  for (bool changed = true; changed;) {
    normalise_assumptions(program, sizes);
    changed = false;
    while (const auto definition = find_definition(program)) {
      Substitution replace(definition->first, definition->second);
      program = map_expressions(std::move(program), [&](const Expr& e) { return replace(e); });
      changed = true;
    }
  }
  return simplify(std::move(program));
}

}  // namespace opwright
