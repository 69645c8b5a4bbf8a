#include "compile/explain.h"

#include <fmt/format.h>

#include <algorithm>

#include "compile/pipeline.h"
#include "cpu/llvm/targets.h"
#include "cpu/schedule/choose.h"
#include "cpu/schedule/describe.h"

namespace opwright {

std::string explain_program(const Program& program, const Program& written,
                            std::span<const Scalar> symbols) {
  const Program optimised = optimise(program);
  const Schedule schedule = choose_schedule(optimised, host_target());
  std::vector<std::string> fused;
  for (const Compute& stage : computes_of(written)) {
    const std::string& name = written.tensors[stage.result].name;
    const auto has_name = [&](const Compute& kept) {
      return optimised.tensors[kept.result].name == name;
    };
    if (std::ranges::none_of(computes_of(optimised), has_name) &&
        std::ranges::count(fused, name) == 0)
      fused.push_back(name);
  }
  const std::string text =
      describe(optimised, schedule) + describe_scratch(optimised, schedule, symbols);
  if (fused.empty()) return text;
  return fmt::format("  fused into what reads them: {}\n{}", fmt::join(fused, ", "), text);
}

}  // namespace opwright
