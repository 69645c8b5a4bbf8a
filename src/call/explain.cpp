#include <fmt/format.h>

#include <algorithm>

#include "call/halves.h"
#include "call/sources.h"
#include "call/variant.h"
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
  const Invocation invocation(signature(), arguments);
  const std::shared_ptr<Variant> variant = state_->find(arguments, invocation)->variant;
  const Program& program = variant->program(Engine::Compiled);
  const Program& written = variant->program(Engine::Interpreter);
  if (!request) return explain_half("forward", program, written, invocation.symbols);
  const Halves halves(program,
                      choose_sources(signature(), program, invocation.owners, request->parameters));
  const Program backward = halves.backward();
  return explain_half("forward", halves.forward(), written, invocation.symbols) +
         explain_half("backward", backward, backward, invocation.symbols);
}

}  // namespace opwright
