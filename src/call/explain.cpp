#include "call/explain.h"

#include "call/derivatives.h"
#include "call/reverse_call.h"
#include "compile/explain.h"

namespace opwright {

std::vector<Program> explained_programs(const Operator& op, const Arguments& arguments,
                                        const std::optional<GradientRequest>& request) {
  const DispatchedCall call(op, arguments, {});
  if (!request) return {call.program()};
  const Variant& variant = call.variant();
  const ReverseCall reverse(
      call, {.operands = choose_operands(op.signature(), variant.program(Engine::Interpreter),
                                         variant.operands(), request->parameters)});
  return {reverse.mode().forward(), reverse.mode().backward(reverse.mode().all_cotangents())};
}

std::string Operator::explain(const Arguments& arguments,
                              const std::optional<GradientRequest>& request) const {
  const std::vector<Program> programs = explained_programs(*this, arguments, request);
  const DispatchedCall call(*this, arguments, {});
  const std::span<const Scalar> symbols = call.invocation.symbols;
  std::string text =
      "forward\n" +
      explain_program(programs[0], call.variant().program(Engine::Interpreter), symbols);
  if (request) text += "backward\n" + explain_program(programs[1], programs[1], symbols);
  return text;
}

}  // namespace opwright
