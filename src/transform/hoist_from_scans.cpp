#include "transform/hoist_from_scans.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "ir/scan.h"
#include "transform/history.h"

namespace opwright {
namespace {

/// How much more a step may leave in memory than it streams, and than its target or its state
/// holds.
constexpr double kMostGrowth = 4;

/// The stage within one more loop, over the steps.
Compute over_steps(const Scan& scan, Compute stage) {
  const Expr time = variable(scan.step->name);
  Substitution at(scan.step, time);
  stage = map_updates(std::move(stage), std::ref(at));
  stage.loops.insert(stage.loops.begin(), {time, 0, scan.count, scan.span});
  return stage;
}

/// Computes a reduction for all steps, and leaves in `stage` the copy of one step's part.
void compute_ahead(Program& program, const Scan& scan, Compute& stage) {
  const Tensor each = program.tensors[stage.result];
  Compute all = stage;
  for (Update& update : all.updates) update.index.insert(update.index.begin(), scan.step);
  all = over_steps(scan, std::move(all));
  all.result =
      program.declare(each.name, each.dtype, joined({{maximum(scan.count, 0)}, each.shape}));
  all.axes.insert(all.axes.begin(), variable("step"));
  all.init = substitute(all.init, scan.step, all.axes[0]);
  stage = {.result = stage.result,
           .axes = stage.axes,
           .init = program.load(all.result, joined({{scan.step}, stage.axes})),
           .span = stage.span};
  program.stages.emplace_back(std::move(all));
}

void hoist(Program& program, Scan& scan) {
  const std::vector<TensorId> defined = tensors_defined(scan);
  std::set<TensorId> own(defined.begin(), defined.end());
  const StepSizes sizes = step_sizes(program, scan);
  // The state of a table is what its steps write.
  const double room = sizes.state > 0 ? std::min(sizes.state, sizes.streamed) : sizes.streamed;
  const auto leaves = [&](Stage& stage) {
    const auto is_own = [&](TensorId tensor) { return own.contains(tensor); };
    const auto uses_step = [&](const Expr& e) { return uses(e, scan.step); };
    const auto is_tied = [&](TensorId tensor) {
      return belongs_to_rule(program, tensor) ||
             std::ranges::any_of(program.tensors[tensor].shape, uses_step);
    };
    auto* compute = std::get_if<Compute>(&stage);
    const TensorId result = results_of(stage).front();
    if ((compute == nullptr && !std::holds_alternative<Sort>(stage)) || is_tied(result) ||
        std::ranges::any_of(tensors_read(program, stage), is_own))
      return false;
    if (std::ranges::any_of(expressions_of(stage), uses_step)) {
      if (scan.limit < 0 && !compute->is_pointwise() && compute->combine != Combine::Assign &&
          estimate(program.tensors[result]) <= kMostGrowth * room)
        compute_ahead(program, scan, *compute);
      return false;
    }
    if (contains(scan.carries, result, &Carry::next)) return false;
    own.erase(result);
    return true;
  };
  for (Stage& stage : std::exchange(scan.body, {}))
    (leaves(stage) ? program.stages : scan.body).push_back(std::move(stage));
}

class Sinker {
 public:
  Sinker(Program& program, Scan& scan) : program_(program), scan_(scan) {}

  void run() {
    for (const Carry& carry : std::vector(scan_.carries)) {
      std::vector<Compute> writers;
      for (const Compute* writer : writers_of(program_, scan_, carry)) writers.push_back(*writer);
      if (!writers.empty() && should_sink(carry, writers)) sink(carry, writers);
    }
  }

 private:
  /// The tensors of the scan that the writers read.
  std::set<TensorId> operands_of(const std::vector<Compute>& writers) const {
    const std::vector<TensorId> own = tensors_defined(scan_);
    std::set<TensorId> operands;
    for (const Compute& writer : writers) {
      for (const TensorId tensor : tensors_read(update_expressions(writer))) {
        if (contains(own, tensor)) operands.insert(tensor);
      }
    }
    return operands;
  }

  bool should_sink(const Carry& carry, const std::vector<Compute>& writers) const {
    const auto adds = [](const Compute& writer) { return writer.combine == Combine::Add; };
    const auto streams = [&](const Compute& writer) {
      return is_streamed(program_, scan_, writer);
    };
    // Outside the scan the steps rise, so only a sum may come from one that is reversed.
    if (scan_.count == kEndless || std::ranges::all_of(writers, streams) ||
        ((writers.size() > 1 || scan_.reversed) && !std::ranges::all_of(writers, adds)))
      return false;
    const std::set<TensorId> chained = chained_tensors(scan_);
    double kept = 0;
    for (const TensorId operand : operands_of(writers)) {
      if (chained.contains(operand) || !is_invariant(scan_, program_.tensors[operand].shape))
        return false;
      kept += estimate(program_.tensors[operand]);
    }
    // A sum for each element costs no more where it is.
    const auto is_elementwise = [&](const Compute& writer) {
      return is_collision_free(program_, writer) && adds(writer);
    };
    const double room =
        std::min(estimate(program_.tensors[carry.last]), step_sizes(program_, scan_).streamed);
    return kept <= kMostGrowth * room && !std::ranges::all_of(writers, is_elementwise);
  }

  void sink(const Carry& carry, const std::vector<Compute>& writers) {
    const std::set<TensorId> operands = operands_of(writers);
    for (const TensorId operand : operands) {
      if (histories_.contains(operand)) continue;
      const Exprs shape = program_.tensors[operand].shape;
      histories_[operand] = add_history(program_, scan_, operand, shape);
    }
    Rewriter from_history([&](const Expr& e) {
      if (!operands.contains(e->tensor)) return e;
      return program_.load(histories_.at(e->tensor), joined({{scan_.step}, e->args}));
    });
    TensorId so_far = carry.initial;
    for (const Compute& writer : writers) {
      std::erase_if(scan_.body, [&](const Stage& stage) { return defines(stage, writer.result); });
      Compute stage = over_steps(scan_, map_updates(writer, std::ref(from_history)));
      stage.init = program_.load(so_far, stage.axes);
      if (&writer == &writers.back()) stage.result = carry.last;
      so_far = stage.result;
      program_.stages.emplace_back(std::move(stage));
    }
    std::erase_if(scan_.carries, [&](const Carry& other) { return other.last == carry.last; });
  }

  Program& program_;
  Scan& scan_;
  std::map<TensorId, TensorId> histories_;
};

}  // namespace

Program hoist_from_scans(Program program) {
  if (!has_scans(program)) return program;
  rewrite_each<Scan>(program, [&](Scan& scan) { hoist(program, scan); });
  return prune(std::move(program));
}

Program sink_from_scans(Program program) {
  if (!has_scans(program)) return program;
  rewrite_each<Scan>(program, [&](Scan& scan) { Sinker(program, scan).run(); });
  return prune(std::move(program));
}

}  // namespace opwright
