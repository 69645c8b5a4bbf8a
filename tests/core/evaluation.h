#pragma once

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "ir/operation.h"
#include "ir/printer.h"

namespace opwright {

/// Values for variables, and for the elements of tensors of rank 1.
struct Assignment {
  std::map<VariableId, Scalar> variables;
  std::vector<std::vector<Scalar>> tensors;

  Assignment with(const Expr& variable, std::int64_t value) const {
    Assignment other = *this;
    other.variables[variable->id] = {.integer = value};
    return other;
  }
};

/// For an expression that loads from no tensor but the first three.
inline std::string to_string(const Expr& e) {
  return to_string(Program{.tensors = {{"t0"}, {"t1"}, {"t2"}}}, e);
}

/// Applies an operation with none of the rewriting that `make` does.
inline Scalar apply_plainly(Op op, const Exprs& operands, const std::vector<Scalar>& values) {
  const DType type = is_comparison(op) ? DType::Bool : operands.back()->type;
  return apply_operation({.op = op, .type = type, .args = operands}, values);
}

Scalar reduced_value(const Expr& e, const Assignment& at);

/// The meaning of an expression by plain recursion, with no cache to get wrong.
inline Scalar value_of(const Expr& e, const Assignment& at) {
  if (e->op == Op::Constant) return e->value;
  if (e->op == Op::Variable) return at.variables.at(e->id);
  if (e->op == Op::Reduce) return reduced_value(e, at);
  std::vector<Scalar> operands;
  for (const Expr& operand : e->args) operands.push_back(value_of(operand, at));
  if (e->op != Op::Load) return apply_operation(*e, operands);
  const std::vector<Scalar>& elements = at.tensors.at(e->tensor);
  const auto index = static_cast<std::size_t>(operands[0].integer);
  return index < elements.size() ? elements[index] : Scalar{};
}

inline std::int64_t integer_of(const Expr& e, const Assignment& at) {
  return value_of(e, at).integer;
}

inline bool holds(const Expr& condition, const Assignment& at) {
  return integer_of(condition, at) != 0;
}

inline Scalar reduced_value(const Expr& e, const Assignment& at) {
  const Expr identity = identity_of(e->reduction, e[4]->type);
  const std::int64_t begin = integer_of(e[1], at);
  const std::int64_t end = integer_of(e[2], at);
  Expr best = identity;
  std::int64_t winner = begin - 1;
  for (std::int64_t k = begin; k < end; ++k) {
    const Assignment inner = at.with(e[0], k);
    if (!holds(e[3], inner)) continue;
    const Expr term = constant(identity->type, value_of(e[4], inner));
    if (e->reduction < Reduction::ArgMax) {
      best = make(joining_op(e->reduction), {best, term});
    } else if (winner < begin || is_true(displaces(e->reduction, term, best))) {
      best = term;
      winner = k;
    }
  }
  return e->reduction < Reduction::ArgMax ? best->value : Scalar{.integer = winner};
}

/// Tells the two zeros apart, and takes all NaNs as one.
inline bool are_same(Scalar a, Scalar b) {
  if (std::isnan(a.real) || std::isnan(b.real)) return std::isnan(a.real) && std::isnan(b.real);
  return a.integer == b.integer && a.real == b.real && std::signbit(a.real) == std::signbit(b.real);
}

}  // namespace opwright
