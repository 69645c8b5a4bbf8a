#include "call/explain.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/size_classes.h"
#include "call/reverse_call.h"
#include "compile/pipeline.h"
#include "cpu/llvm/targets.h"
#include "cpu/schedule/choose.h"
#include "cpu/schedule/describe.h"
#include "cpu/schedule/work.h"

namespace opwright {
namespace {

/// How a prepared program would run on this processor, for a call with these `symbols`. The stages
/// of `written` that it ends without are reported as fused.
std::string explain_program(const Program& program, const Program& written,
                            std::span<const Scalar> symbols) {
  const Program optimised = optimise(program);
  const Schedule schedule = choose_schedule(optimised, host_target());
  std::vector<std::string> fused;
  for_each_of<Compute>(written.stages, [&](const Compute& stage) {
    const std::string& name = written.tensors[stage.result].name;
    const auto has_name = [&](const Stage& kept) {
      return std::ranges::any_of(tensors_defined(kept), [&](TensorId tensor) {
        return optimised.tensors[tensor].name == name;
      });
    };
    if (std::ranges::none_of(optimised.stages, has_name) && !contains(fused, name))
      fused.push_back(name);
  });
  const std::string text = describe(optimised, schedule) +
                           describe_scratch(optimised, schedule, symbols) +
                           describe_warnings(optimised, schedule, symbols);
  if (fused.empty()) return text;
  return fmt::format("  fused into what reads them: {}\n{}", fmt::join(fused, ", "), text);
}

}  // namespace

std::vector<Program> explained_programs(const Operator& op, const Arguments& arguments,
                                        const std::optional<GradientRequest>& request) {
  const DispatchedCall call(op, arguments, {});
  std::vector<Program> programs = {call.program()};
  if (request) {
    const ReverseCall reverse(call, {.operands = call.operands_of(request->parameters)});
    programs = {reverse.mode().forward(), reverse.mode().backward(reverse.mode().all_cotangents())};
  }
  for (Program& program : programs) {
    std::vector<Scalar> symbols = call.invocation.symbols;
    symbols.resize(program.symbols.size());
    const SizeClasses classes = size_classes_of(program, symbols);
    program = with_size_classes(std::move(program), classes);
  }
  return programs;
}

std::string Operator::explain(const Arguments& arguments,
                              const std::optional<GradientRequest>& request) const {
  const std::vector<Program> programs = explained_programs(*this, arguments, request);
  const DispatchedCall call(*this, arguments, {});
  std::vector<Scalar> symbols = call.invocation.symbols;
  symbols.resize(programs[0].symbols.size());
  std::string text =
      "forward\n" +
      explain_program(programs[0], call.variant().program(Engine::Interpreter), symbols);
  if (request) text += "backward\n" + explain_program(programs[1], programs[1], symbols);
  return text;
}

}  // namespace opwright
