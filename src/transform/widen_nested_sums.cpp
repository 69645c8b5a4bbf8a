#include "transform/widen_nested_sums.h"

#include <algorithm>
#include <set>

#include "analysis/chains.h"
#include "analysis/facts.h"
#include "analysis/variables.h"
#include "ir/scan.h"
#include "transform/privatise_sums.h"

namespace opwright {
namespace {

/// A carry's versions, in its scan and in those within.
class NestedSum {
 public:
  explicit NestedSum(const Program& program) : program_(program) {}

  std::set<TensorId> versions;
  bool is_nested = false;
  bool is_long = false;

  /// Whether the scan only adds to the carry. `steps` are those of the scans around.
  bool follow(const Scan& scan, const Carry& carry, Loops steps) {
    const std::vector<TensorId> chain = chain_of(scan, carry);
    versions.insert(chain.begin(), chain.end());
    steps.push_back(scan.loop());
    return !chain.empty() &&
           std::ranges::all_of(scan.body, [&](const Stage& stage) { return follow(stage, steps); });
  }

 private:
  bool has_version(const std::vector<TensorId>& tensors) const {
    return std::ranges::any_of(tensors, [&](TensorId tensor) { return versions.contains(tensor); });
  }

  bool follow(const Stage& stage, const Loops& steps) {
    if (!has_version(results_of(stage))) return !has_version(tensors_read(program_, stage));
    if (const auto* inner = std::get_if<Scan>(&stage)) {
      is_nested = true;
      const auto is_its = [&](const Carry& carry) { return versions.contains(carry.last); };
      return follow(*inner, *std::ranges::find_if(inner->carries, is_its), steps);
    }
    const auto& writer = std::get<Compute>(stage);
    const Facts facts = Facts(program_).within(steps);
    for (const Update& update : writer.updates) {
      const Exprs places = filtered(update.index, std::not_fn(reads_memory));
      for (const Loop& loop : loops_without(steps, variables_in(steps, places)))
        is_long = is_long || facts.range_of(loop.end).high > kMostShortSteps;
    }
    return writer.combine == Combine::Add && !has_version(tensors_read(update_expressions(writer)));
  }

  const Program& program_;
};

void widen(Program& program, Scan& scan, Carry& carry, const std::set<TensorId>& versions) {
  constexpr DType kWide = DType::Float64;
  for (const TensorId version : versions) program.tensors[version].dtype = kWide;
  rewrite_all_computes(scan.body, [&](Compute& stage) {
    if (!versions.contains(stage.result)) return;
    stage.init = program.load(start_of(stage), stage.axes);
    for (Update& update : stage.updates) update.value = cast(kWide, update.value);
  });
  const Tensor total = program.tensors[carry.last];
  const Exprs axes = axis_variables(total.shape.size());
  const TensorId wide = program.declare(total.name, kWide, total.shape);
  const Expr sum = program.load(carry.initial, axes) + cast(total.dtype, program.load(wide, axes));
  program.stages.emplace_back(
      Compute{.result = carry.last, .axes = axes, .init = sum, .span = scan.span});
  carry.initial = program.define(total.name, kWide, total.shape, axes, number(kWide, 0), scan.span);
  carry.last = wide;
}

}  // namespace

Program widen_nested_sums(Program program) {
  if (!has_scans(program)) return program;
  rewrite_each<Scan>(program, [&](Scan& scan) {
    for (Carry& carry : scan.carries) {
      NestedSum sum(program);
      if (program.tensors[carry.last].dtype == DType::Float32 && sum.follow(scan, carry, {}) &&
          sum.is_nested && sum.is_long)
        widen(program, scan, carry, sum.versions);
    }
  });
  return prune(std::move(program));
}

}  // namespace opwright
