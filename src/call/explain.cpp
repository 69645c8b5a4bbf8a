#include "compile/explain.h"
#include "call/derivatives.h"
#include "call/reverse_call.h"

namespace opwright {

std::string Operator::explain(const Arguments& arguments,
                              const std::optional<GradientRequest>& request) const {
  const DispatchedCall call(*this, arguments, {});
  const std::span<const Scalar> symbols = call.invocation.symbols;
  const Program& written = call.variant().program(Engine::Interpreter);
  if (!request) return "forward\n" + explain_program(call.program(), written, symbols);
  const ReverseCall reverse(
      call, {.operands = choose_operands(signature(), written, call.variant().operands(),
                                         request->parameters)});
  const Program backward = reverse.mode().backward(reverse.mode().all_cotangents());
  return "forward\n" + explain_program(reverse.mode().forward(), written, symbols) + "backward\n" +
         explain_program(backward, backward, symbols);
}

}  // namespace opwright
