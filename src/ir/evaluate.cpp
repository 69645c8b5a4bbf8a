#include "ir/evaluate.h"

#include <fmt/args.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ir/interpreter.h"
#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {

ExprMap<Scalar> bind_symbols(const std::vector<Symbol>& symbols, std::span<const Scalar> values) {
  ExprMap<Scalar> known;
  for (std::size_t i = 0; i < symbols.size(); ++i) known[symbols[i].variable] = values[i];
  return known;
}

Scalar evaluate(const Expr& e, ExprMap<Scalar>& known) {
  if (e->op == Op::Constant) return e->value;
  if (const auto found = known.find(e); found != known.end()) return found->second;
  expect(e->op != Op::Variable && !e->reads_memory, "an expression has no value yet");
  if (e->op == Op::Reduce) return known[e] = interpret(e, known);
  std::array<Scalar, 3> operands;
  for (std::size_t i = 0; i < e->args.size(); ++i) operands[i] = evaluate(e[i], known);
  return known[e] = apply_operation(*e, std::span(operands).first(e->args.size()));
}

std::int64_t evaluate_size(const Expr& size, ExprMap<Scalar>& known) {
  const std::int64_t value = evaluate(size, known).integer;
  // Under any other operation, such as a remainder, a product may wrap on purpose.
  const auto is_polynomial = [](const Expr& e) {
    return e->op == Op::Add || e->op == Op::Sub || e->op == Op::Mul || e->op == Op::Max;
  };
  for (const Expr& part : is_polynomial(size) ? nodes_of(size, is_polynomial) : Exprs()) {
    std::int64_t product = 0;
    if (part->op == Op::Mul && __builtin_mul_overflow(evaluate(part[0], known).integer,
                                                      evaluate(part[1], known).integer, &product)) {
      throw Error(ErrorKind::Memory, "the size of an array does not fit in 64 bits");
    }
  }
  return std::max<std::int64_t>(value, 0);
}

Shapes shapes_of(const Program& program, std::span<const TensorId> tensors,
                 std::span<const Scalar> symbols) {
  ExprMap<Scalar> known = bind_symbols(program.symbols, symbols);
  Shapes shapes;
  for (const TensorId tensor : tensors) {
    std::vector<std::int64_t>& shape = shapes.emplace_back();
    for (const Expr& size : program.tensors[tensor].shape) {
      shape.push_back(size->reads_memory ? kSizeFromData : evaluate_size(size, known));
    }
  }
  return shapes;
}

Error error_of(const Check& check, std::span<const Scalar> details) {
  fmt::dynamic_format_arg_store<fmt::format_context> arguments;
  for (std::size_t i = 0; i < details.size(); ++i) {
    switch (check.details[i]->type) {
      case DType::Bool: arguments.push_back(details[i].integer != 0 ? "True" : "False"); break;
      case DType::Float32: arguments.push_back(static_cast<float>(details[i].real)); break;
      case DType::Float64: arguments.push_back(details[i].real); break;
      default: arguments.push_back(details[i].integer);
    }
  }
  return {check.kind, fmt::vformat(check.message, arguments), check.span};
}

}  // namespace opwright
