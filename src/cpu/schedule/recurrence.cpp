#include "cpu/schedule/recurrence.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>
#include <variant>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/estimate.h"
#include "analysis/fallback.h"
#include "analysis/product.h"
#include "analysis/scan_rows.h"
#include "analysis/variables.h"
#include "cpu/schedule/step_nests.h"
#include "ir/scan.h"

namespace opwright {
namespace {

using Steps = std::vector<Step>;

void prepend(Steps& steps, Steps more) {
  steps.insert(steps.begin(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

Exprs expressions_within(const Steps& steps) {
  Exprs all;
  for (const Step& step : steps) {
    for (const VectorNest* nest : nests_of(step)) all = joined({all, expressions_of(nest->nest)});
    all = joined({all, expressions_within(steps_within(step))});
  }
  return all;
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
      if (plan_.rows.empty() || plan_.own.contains(carry.last)) work_in_result(carry);
    }
    Sequential loop = plan_loop(scan, 1);
    for (const Carry& carry : scan.carries) {
      if (suits_result(carry)) work_in_result(carry);
    }
    plan_.steps = entered(scan, std::move(loop));
    for (const Carry& carry : scan.carries)
      add_copy(plan_.steps, carry.previous, carry.last, scan.span);
    transpose_by_boxes(scan.span);
    return std::move(plan_);
  }

 private:
  TensorId home_of(TensorId tensor) const { return storage_.decisions().home_of(tensor); }

  /// Whether a box may as well update its part of a result in place as in memory of its own.
  bool suits_result(const Carry& carry) const {
    return home_of(carry.previous) != home_of(carry.last) && rows_.axes.contains(carry.previous) &&
           !chain_of(rows_.aligned, carry).empty() &&
           program_.tensors[carry.previous].layout == program_.tensors[carry.last].layout;
  }

  void work_in_result(const Carry& carry) {
    if (!plan_.rows.empty() && !plan_.own.contains(carry.last)) storage_.fix(carry.last);
    storage_.update_in_place(carry.previous, carry.last);
    if (may_take_over(carry)) storage_.update_in_place(carry.initial, carry.last);
  }

  bool may_take_over(const Carry& carry) const {
    const TensorId initial = carry.initial;
    const Compute* start = program_.compute_of(initial);
    // A box fills its part while that is in the cache, and leaves out what its steps assign.
    if (start != nullptr && is_fill(*start) &&
        (!plan_.rows.empty() || axis_of_steps(rows_.aligned, carry) >= 0))
      return false;
    Scan rest = rows_.aligned;
    rest.carries.erase(std::ranges::find(rest.carries, carry.last, &Carry::last));
    return !plan_.own.contains(carry.last) && storage_.is_open(initial) &&
           program_.tensors[initial].shape == program_.tensors[carry.last].shape &&
           count_readers(program_, initial) == 1 &&
           !contains(tensors_read(program_, rest), initial);
  }

  /// The axes along the rows of a tensor of which each box reads only its own part.
  std::optional<std::vector<int>> axes_read(const Exprs& loads, TensorId tensor) const {
    std::set<std::vector<int>> found;
    for (const Expr& load : loads) {
      if (load->tensor != tensor) continue;
      std::vector<int> axes;
      for (const Loop& row : plan_.rows) {
        axes.push_back(static_cast<int>(index_of(load->args, row.variable)));
        if (axes.back() == std::ssize(load->args) ||
            program_.tensors[tensor].shape[axes.back()] != row.end)
          return std::nullopt;
      }
      found.insert(std::move(axes));
    }
    return found.size() == 1 ? std::optional(*found.begin()) : std::nullopt;
  }

  /// Lets each box make its own part of a transposed copy, which then stays in the cache.
  void transpose_by_boxes(const Span& span) {
    if (plan_.rows.empty()) return;
    const Exprs loads = loads_in(expressions_within(plan_.steps));
    for (const auto& [id, copy] : std::map(storage_.decisions().copies)) {
      const std::optional<std::vector<int>> axes = axes_read(loads, id);
      if (!axes) continue;
      plan_.own.insert(id);
      plan_.axes[id] = *axes;
      Steps steps;
      add_copy(steps, copy.original, id, span);
      prepend(plan_.steps, std::move(steps));
    }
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
    const auto found = plan_.axes.find(tensor);
    for (std::size_t k = 0; found != plan_.axes.end() && k < rows_.loops.size(); ++k)
      axes[found->second[k]] = rows_.loops[k].variable;
    return axes;
  }

  /// The axis along which each step assigns one whole slice of a carry that it never reads, or -1.
  int axis_of_steps(const Scan& scan, const Carry& carry) const {
    const std::vector<const Compute*> writers = writers_of(program_, scan, carry);
    if (scan.limit >= 0 || writers.size() != 1) return -1;
    Compute all = *writers[0];
    const Update& update = all.updates[0];
    const auto axis = index_of(update.index, scan.step);
    if (all.combine != Combine::Assign || !is_true(update.guard) ||
        axis == std::ssize(update.index))
      return -1;
    all.loops.insert(all.loops.begin(), {scan.step, 0, program_.tensors[all.result].shape[axis]});
    const auto is_variable = [](const Expr& e) { return e->op == Op::Variable; };
    return all.loops.size() == update.index.size() &&
                   std::ranges::all_of(update.index, is_variable) && is_gather(program_, all)
               ? static_cast<int>(axis)
               : -1;
  }

  /// It leaves out the first `skipped` along `axis`.
  void add_copy(Steps& steps, TensorId from, TensorId to, const Span& span, int axis = -1,
                const Expr& skipped = 0) {
    if (home_of(from) == home_of(to)) return;
    const Exprs axes = axes_of(to);
    const Compute* source = program_.compute_of(from);
    const Expr value =
        source != nullptr && is_fill(*source) ? source->init : program_.load(from, axes);
    const Compute copy{.result = to, .axes = axes, .init = value, .span = span};
    Nest nest = init_nest(program_, copy);
    if (axis >= 0) nest.loops[axis].begin = maximum(skipped, 0);
    steps.push_back(within_scan(nests_.plan(nest, 0)));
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
    const Loops within_row = loops_without(nest.nest.loops, rows);
    const bool may_be_large =
        constant_iterations(within_row).value_or(INFINITY) >= costs::kLeastDividedRow &&
        (rows.empty() || estimate(within_row) >= costs::kLeastDividedRow);
    parallel->is_repeated = true;
    if (!may_be_large) *parallel = {.body = nest, .runs_in_task = true};
    return step;
  }

  bool is_in_place(const Compute& stage) const {
    return start_of(stage) >= 0 && home_of(start_of(stage)) == home_of(stage.result);
  }

  Steps plan_stage(const Compute& stage, double runs) {
    const Nest nest = main_nest(program_, stage);
    Steps steps = {within_scan(nests_.plan_stage(stage, nest, runs))};
    if (!stage.is_pointwise() && !nest.writes[0].start && !is_in_place(stage))
      prepend(steps, {within_scan(nests_.plan(init_nest(program_, stage), 0))});
    return steps;
  }

  /// The nest of a stage that could share one.
  std::optional<Nest> fusible_nest(const Stage& stage) const {
    const auto* compute = std::get_if<Compute>(&stage);
    if (compute == nullptr || !(compute->is_pointwise() || is_in_place(*compute)) ||
        match_product(program_, *compute) || match_fallback(*compute))
      return std::nullopt;
    Nest nest = main_nest(program_, *compute);
    for (Write& write : nest.writes) write.start = {};
    return nest;
  }

  /// A nest's loops, of which only those along the rows keep their variables.
  Exprs rows_in(const Nest& nest) const {
    Exprs variables = variables_of(nest.loops);
    for (Expr& variable : variables) {
      if (!contains(variables_of(plan_.rows), variable)) variable = 0;
    }
    return variables;
  }

  /// The stages of a body, with each run of those that can share a nest as that nest.
  std::vector<std::variant<const Stage*, Nest>> fused(const Scan& scan) const {
    std::vector<std::variant<const Stage*, Nest>> parts;
    std::optional<Nest> open;
    for (const Stage& stage : scan.body) {
      const std::optional<Nest> nest = fusible_nest(stage);
      const bool may_fuse = open && nest && rows_in(*open) == rows_in(*nest);
      open = may_fuse ? fuse_nests(program_, storage_.decisions(), *open, *nest) : std::nullopt;
      if (open) {
        parts.back() = *open;
      } else {
        parts.emplace_back(&stage);
        open = nest;
      }
    }
    return parts;
  }

  Steps plan_part(const Nest& nest, double runs) { return {within_scan(nests_.plan(nest, runs))}; }

  Steps plan_part(const Stage* stage, double runs) {
    return match(
        *stage, [&](const Compute& compute) { return plan_stage(compute, runs); },
        [&](const Scan& inner) { return entered(inner, plan_loop(inner, runs)); },
        [&](Sort sort) {
          sort.keys = storage_.row_major(sort.keys);
          return Steps{sort};
        },
        [](const Extern& call) { return Steps{call}; });
  }

  /// `runs` is how often the scan itself is likely to run.
  Sequential plan_loop(const Scan& scan, double runs) {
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
    const auto parts = fused(scan);
    for (const auto& part : std::views::reverse(parts))
      prepend(loop.steps,
              std::visit([&](const auto& kind) { return plan_part(kind, runs); }, part));
    for (const Carry& carry : scan.carries)
      add_copy(loop.steps, carry.next, carry.previous, scan.span);
    return loop;
  }

  /// A scan's loop, after the steps that start its carries.
  Steps entered(const Scan& scan, Sequential loop) {
    Steps steps;
    for (const Carry& carry : scan.carries) {
      add_copy(steps, carry.initial, carry.previous, scan.span, axis_of_steps(scan, carry),
               scan.count);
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
