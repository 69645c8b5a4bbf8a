#include "hosts/operand_uses.h"

#include <set>

#include "analysis/index_sources.h"
#include "call/variant.h"
#include "hosts/example_call.h"
#include "transform/specialise.h"

namespace opwright {
namespace {

/// The op's text as stages, in which each known size is a constant and equal sizes are one symbol.
Program specialised_program(const BoundOp& op, ExampleCall& call) {
  for (;;) {
    Specialisation sizes = call.specialisation();
    try {
      return specialise(op.flat().state().tracer()(call.header(), sizes).program, sizes);
    } catch (const Error&) {
      if (!call.repair_after(sizes.conditions())) throw;
    }
  }
}

}  // namespace

std::vector<OperandUse> operand_uses(const BoundOp& op, std::span<const TensorType> operands) {
  const CompileLock compiling;
  ExampleCall call(op, operands);
  const Program program = specialised_program(op, call);
  const std::set<TensorId> sources = index_sources(program);
  std::vector<OperandUse> uses;
  for (const Binding& binding : call.header().bindings) {
    const auto* input = std::get_if<TensorId>(&binding);
    uses.push_back(input == nullptr
                       ? OperandUse{}
                       : OperandUse{independent_axes(program, *input), sources.contains(*input)});
  }
  return uses;
}

}  // namespace opwright
