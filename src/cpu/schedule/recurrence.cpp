#include "cpu/schedule/recurrence.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include "analysis/chains.h"
#include "analysis/estimate.h"
#include "analysis/scan_rows.h"
#include "analysis/variables.h"
#include "ir/scan.h"

namespace opwright {
namespace {

using Steps = std::vector<Step>;

void prepend(Steps& steps, Steps more) {
  steps.insert(steps.begin(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

class RecurrencePlanner {
 public:
  RecurrencePlanner(StoragePlanner& storage, NestPlanner& nests, const Scan& scan)
      : storage_(storage), nests_(nests), rows_(rows_of(program_, scan)) {
    plan_.rows = rows_.loops;
    plan_.axes = rows_.axes;
  }

  Recurrence run() && {
    const Scan& scan = rows_.aligned;
    for (const TensorId tensor : tensors_defined(scan)) {
      const bool leaves = defines(scan, tensor) && count_readers(program_, tensor) > 0;
      if (leaves) {
        plan_.results.push_back(tensor);
      } else {
        plan_.own.insert(tensor);
      }
      storage_.add_from_scan(tensor, !leaves);
    }
    share_memory(program_, scan);
    for (const Carry& carry : scan.carries) {
      if (plan_.rows.empty() || plan_.own.contains(carry.last))
        storage_.update_in_place(carry.previous, carry.last);
      if (may_take_over(carry.initial)) storage_.update_in_place(carry.initial, carry.last);
    }
    plan_.steps = plan_scan(scan, 1);
    for (const Carry& carry : scan.carries)
      add_copy(plan_.steps, carry.previous, carry.last, scan.span);
    return std::move(plan_);
  }

 private:
  TensorId home_of(TensorId tensor) const { return storage_.decisions().home_of(tensor); }

  bool may_take_over(TensorId initial) const {
    Scan rest = rows_.aligned;
    const auto carry = std::ranges::find(rest.carries, initial, &Carry::initial);
    const TensorId last = carry->last;
    rest.carries.erase(carry);
    return plan_.rows.empty() && !plan_.own.contains(last) && storage_.is_open(initial) &&
           program_.tensors[initial].shape == program_.tensors[last].shape &&
           count_readers(program_, initial) == 1 &&
           std::ranges::count(tensors_read(program_, rest), initial) == 0;
  }

  void share_memory(Program around, const Scan& scan) {
    const std::set<TensorId> chained = chained_tensors(scan);
    for (const auto& [result, source] : in_place_sources(around, scan))
      storage_.update_in_place(result, source);
    plan_.is_ragged = plan_.is_ragged || scan.limit >= 0;
    around.steps.push_back(scan.loop());
    for (const Stage& stage : scan.body) {
      const auto* inner = std::get_if<Scan>(&stage);
      if (inner == nullptr) {
        const TensorId result = results_of(stage).front();
        if (!chained.contains(result)) plan_.hot.insert(result);
        // A callee, and the runtime's sort, take their tensors as they are declared.
        if (!std::holds_alternative<Compute>(stage)) whole_.push_back(&stage);
        continue;
      }
      share_memory(around, *inner);
      for (const Carry& carry : inner->carries)
        storage_.update_in_place(carry.previous, carry.last);
    }
  }

  /// The axes of a tensor, with the variables of the rows along theirs.
  Exprs axes_of(TensorId tensor) const {
    Exprs axes = axis_variables(program_.tensors[tensor].shape.size());
    const auto found = rows_.axes.find(tensor);
    for (std::size_t k = 0; found != rows_.axes.end() && k < rows_.loops.size(); ++k)
      axes[found->second[k]] = rows_.loops[k].variable;
    return axes;
  }

  void add_copy(Steps& steps, TensorId from, TensorId to, const Span& span) {
    if (home_of(from) == home_of(to)) return;
    const Exprs axes = axes_of(to);
    const Compute* source = program_.compute_of(from);
    const Expr value =
        source != nullptr && is_fill(*source) ? source->init : program_.load(from, axes);
    const Compute copy{.result = to, .axes = axes, .init = value, .span = span};
    steps.push_back(within_scan(nests_.plan(init_nest(program_, copy), 0)));
  }

  /// Fits a step to running many times, and perhaps within a task.
  Step within_scan(Step step) {
    const Exprs rows = variables_of(plan_.rows);
    if (!rows.empty()) forbid_privatising(step);
    auto* parallel = std::get_if<ParallelNest>(&step);
    if (parallel == nullptr) {
      if (!rows.empty()) plan_.granule = std::max(plan_.granule, costs::kFewestProductRows);
      return step;
    }
    const VectorNest& nest = parallel->body;
    if (!rows.empty() && nest.axis == rows.back())
      plan_.granule = std::max(plan_.granule, nest.lanes);
    const auto is_open = [](const Loop& loop) { return !constant_extent(loop); };
    const auto open = std::ranges::count_if(loops_without(nest.nest.loops, rows), is_open);
    parallel->is_repeated = true;
    if (open < (rows.empty() ? 1 : 2)) *parallel = {.body = nest, .runs_in_task = true};
    return step;
  }

  Steps plan_stage(const Compute& stage, double runs) {
    const bool is_in_place =
        start_of(stage) >= 0 && home_of(start_of(stage)) == home_of(stage.result);
    const Nest nest = main_nest(program_, stage);
    Steps steps = {within_scan(nests_.plan_stage(stage, nest, runs))};
    if (!stage.is_pointwise() && !nest.writes[0].start && !is_in_place)
      prepend(steps, {within_scan(nests_.plan(init_nest(program_, stage), 0))});
    return steps;
  }

  /// `runs` is how often the scan itself is likely to run.
  Steps plan_scan(const Scan& scan, double runs) {
    for (const Stage* stage : std::exchange(whole_, {})) {
      for (const auto& tensors : {whole_operands_of(*stage), results_of(*stage)}) {
        for (const TensorId tensor : tensors) storage_.fix(tensor);
      }
    }
    Sequential loop{scan.loop(), scan.reversed, scan.limit, carry_of(scan, scan.limit) != nullptr};
    loop.reason = scan.reason;
    loop.cause = scan.cause;
    runs *= static_cast<double>(estimate(scan.count == kEndless ? scan.step : scan.count));
    // Consumers go first, so that a temporary is laid out for those that read it.
    for (const Stage& stage : std::views::reverse(scan.body)) {
      prepend(loop.steps,
              match(
                  stage, [&](const Compute& compute) { return plan_stage(compute, runs); },
                  [&](const Scan& inner) { return plan_scan(inner, runs); },
                  [&](Sort sort) {
                    sort.keys = storage_.row_major(sort.keys);
                    return Steps{sort};
                  },
                  [](const Extern& call) { return Steps{call}; }));
    }
    Steps steps;
    for (const Carry& carry : scan.carries) {
      add_copy(loop.steps, carry.next, carry.previous, scan.span);
      add_copy(steps, carry.initial, carry.previous, scan.span);
    }
    steps.emplace_back(std::move(loop));
    return steps;
  }

  StoragePlanner& storage_;
  NestPlanner& nests_;
  const Program& program_ = storage_.stored();
  ScanRows rows_;
  std::vector<const Stage*> whole_;
  Recurrence plan_;
};

}  // namespace

Recurrence plan_recurrence(StoragePlanner& storage, NestPlanner& nests, const Scan& scan) {
  return RecurrencePlanner(storage, nests, scan).run();
}

}  // namespace opwright
