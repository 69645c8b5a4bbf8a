#include "hosts/operand_uses.h"

#include <cstdint>
#include <set>

#include "analysis/index_sources.h"
#include "call/variant.h"
#include "hosts/example_sizes.h"
#include "transform/specialise.h"

namespace opwright {
namespace {

Header header_of(const BoundOp& op, std::span<const TensorType> operands) {
  std::int64_t zero = 0;
  std::vector<Array> arrays;
  for (const TensorType& type : operands) {
    arrays.push_back(dense_array({}, type.dtype, Words(type.shape.size(), 1)));
    arrays.back().data = &zero;
  }
  const Signature& signature = op.flat().signature();
  const Arguments arguments = op.arguments_of(arrays);
  return declare_call(signature, arguments, Invocation(signature, arguments));
}

ExampleSizes examples_for(const Header& header, std::span<const TensorType> operands) {
  ExampleSizes examples;
  const auto next = [&] { return header.program.symbols[examples.values().size()].variable; };
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const TensorType& type = operands[i];
    for (const std::int64_t size : type.shape)
      examples.add(next(), {size < 0 ? ExampleSizes::kFirstGuess : size}, size >= 0);
    if (std::holds_alternative<TensorId>(header.bindings[i])) continue;
    Scalar value = type.value.value_or(Scalar{ExampleSizes::kFirstGuess, 1});
    if (is_float(next()->type) && !is_float(type.dtype))
      value.real = static_cast<double>(value.integer);
    examples.add(next(), value, type.value.has_value());
  }
  return examples;
}

/// The op's text as stages, in which each known size is a constant and equal sizes are one symbol.
Program specialised_program(const BoundOp& op, const Header& header, ExampleSizes examples) {
  const std::vector<Symbol>& symbols = header.program.symbols;
  for (int repairs = 0;; ++repairs) {
    Specialisation sizes(symbols, examples.values());
    for (std::size_t i = 0; i < symbols.size(); ++i) {
      const Expr& symbol = symbols[i].variable;
      if (!examples.is_known(i)) {
        sizes.leave_open(symbol);
      } else if (symbol->type == DType::Int64) {
        sizes.exact(symbol);
      }
    }
    try {
      return specialise(op.flat().state().tracer()(header, sizes).program, sizes);
    } catch (const Error&) {
      if (repairs == ExampleSizes::kMostRepairs || !examples.repair_after(sizes.conditions()))
        throw;
    }
  }
}

}  // namespace

std::vector<OperandUse> operand_uses(const BoundOp& op, std::span<const TensorType> operands) {
  const CompileLock compiling;
  const Header header = header_of(op, operands);
  const Program program = specialised_program(op, header, examples_for(header, operands));
  const std::set<TensorId> sources = index_sources(program);
  std::vector<OperandUse> uses;
  for (const Binding& binding : header.bindings) {
    const auto* input = std::get_if<TensorId>(&binding);
    uses.push_back(input == nullptr
                       ? OperandUse{}
                       : OperandUse{independent_axes(program, *input), sources.contains(*input)});
  }
  return uses;
}

}  // namespace opwright
