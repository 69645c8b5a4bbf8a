#include "driver/halves.h"
#include "driver/pipeline.h"
#include "driver/sources.h"
#include "driver/variant.h"
#include "ir/printer.h"

namespace opwright {

std::string Operator::explain(const Arguments& arguments,
                              const std::optional<GradientRequest>& request) const {
  const Invocation invocation(signature(), arguments);
  const Program& program = state_->find(arguments, invocation)->variant->program(Engine::Compiled);
  if (!request) return to_string(optimise(program));
  const Halves halves(program,
                      choose_sources(signature(), program, invocation.owners, request->parameters));
  return to_string(optimise(halves.forward())) + "\n" + to_string(optimise(halves.backward()));
}

}  // namespace opwright
