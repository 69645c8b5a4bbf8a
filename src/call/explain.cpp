#include <fmt/format.h>

#include <algorithm>

#include "call/derivatives.h"
#include "call/reverse_call.h"
#include "compile/pipeline.h"
#include "cpu/llvm/compile.h"
#include "cpu/schedule/choose.h"
#include "cpu/schedule/describe.h"

namespace opwright {
namespace {

/// `written` has the stages that fusion is reported for.
std::string explain_half(std::string_view title, const Program& half, const Program& written,
                         std::span<const Scalar> symbols) {
  const Schedule schedule = choose_schedule(optimise(half), host_target());
  std::vector<std::string> fused;
  for (const Compute& stage : computes_of(written)) {
    const std::string& name = written.tensors[stage.result].name;
    const auto has_name = [&](const Compute& kept) {
      return schedule.program.tensors[kept.result].name == name;
    };
    if (std::ranges::none_of(computes_of(schedule.program), has_name) &&
        std::ranges::count(fused, name) == 0)
      fused.push_back(name);
  }
  return fmt::format(
      "{}\n{}{}", title,
      fused.empty() ? ""
                    : fmt::format("  fused into what reads them: {}\n", fmt::join(fused, ", ")),
      describe(schedule, symbols));
}

}  // namespace

std::string Operator::explain(const Arguments& arguments,
                              const std::optional<GradientRequest>& request) const {
  const DispatchedCall call(*this, arguments, {});
  const std::span<const Scalar> symbols = call.invocation.symbols;
  const Program& written = call.variant().program(Engine::Interpreter);
  if (!request) return explain_half("forward", call.program(), written, symbols);
  const ReverseCall reverse(
      call, {.operands = choose_operands(signature(), written, call.variant().operands(),
                                         request->parameters)});
  const Program backward = reverse.mode().backward(reverse.mode().all_cotangents());
  return explain_half("forward", reverse.mode().forward(), written, symbols) +
         explain_half("backward", backward, backward, symbols);
}

}  // namespace opwright
