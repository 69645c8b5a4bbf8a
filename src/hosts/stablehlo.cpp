#include "hosts/stablehlo.h"

#include "hosts/decomposition.h"
#include "stablehlo/print.h"

namespace opwright {

StableHloModule to_stablehlo(const BoundOp& op, std::span<const TensorType> operands,
                             const StableHloOptions& options) {
  using Flags = portable::Options::Flags;
  const portable::Graph graph = decompose(
      op, operands, {.is_xla = true},
      {options.narrows_integers, options.reports_failure ? Flags::OneForAll : Flags::None});
  return {stablehlo::print(graph), !graph.checks.empty()};
}

}  // namespace opwright
