#include "hosts/operand_uses.h"

#include <set>

#include "analysis/index_sources.h"
#include "call/variant.h"
#include "hosts/example_call.h"
#include "transform/specialise.h"

namespace opwright {

std::vector<OperandUse> operand_uses(const BoundOp& op, std::span<const TensorType> operands) {
  const CompileLock compiling;
  ExampleCall call(op, operands);
  // Each known size becomes a constant, and equal sizes one symbol.
  const Program program = call.search([&](Specialisation& sizes) {
    return specialise(op.flat().state().trace(call.header(), sizes).program, sizes);
  });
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
