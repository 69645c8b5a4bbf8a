#include "gpu/schedule/lower_scan.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/scan_rows.h"
#include "analysis/variables.h"
#include "gpu/schedule/barriers.h"
#include "gpu/schedule/registers.h"
#include "gpu/schedule/shared_sums.h"
#include "gpu/schedule/stage_nests.h"
#include "gpu/schedule/step_jobs.h"
#include "gpu/schedule/step_tiles.h"
#include "ir/scan.h"
#include "ir/traverse.h"

namespace opwright::gpu {
namespace {

/// In additions: an initial value that costs no more is computed where it is needed.
constexpr int kCheapStart = 16;

using Phases = std::vector<Phase>;

/// Whether programs that stop at different steps would disagree on a carry that they share.
bool has_shared_carry_under_limit(const ScanRows& rows) {
  bool found = false;
  for_each_of<Scan>({rows.aligned}, [&](const Scan& scan) {
    if (!rows.axes.contains(scan.limit)) return;
    for (const Carry& carry : scan.carries) found |= !rows.axes.contains(carry.previous);
  });
  return found;
}

/// The rows that programs can share out. A loop of one iteration is none, as stages lose it.
SharedSums rows_for(const Context& context, const Scan& scan) {
  std::optional<SharedSums> shared = share_sums(context, scan);
  if (!shared) shared = {rows_of(context.program, scan)};
  ScanRows& rows = shared->rows;
  const Facts facts(context.program);
  for (auto k = std::ssize(rows.loops); k-- > 0;) {
    if (facts.range_of(rows.loops[k].end).high > 1) continue;
    rows.loops.erase(rows.loops.begin() + k);
    for (auto& [tensor, axes] : rows.axes) axes.erase(axes.begin() + k);
  }
  if (rows.loops.empty() || !context.holds(lt(0, iterations_of(rows.loops))) ||
      has_shared_carry_under_limit(rows))
    return {{.aligned = scan}};
  return *shared;
}

/// A count that is zero after a failure has its other value in any step that runs.
Loop loop_of(const Scan& scan) {
  Loop loop = scan.loop();
  if (loop.end->op == Op::Select && loop.end[1] == 0) loop.end = Expr(loop.end[2]);
  return loop;
}

class ScanLowering {
 public:
  ScanLowering(Context& context, const Scan& scan)
      : context_(context), program_(context.program), shared_(rows_for(context, scan)) {
    plan_.program = variable("program");
  }

  LoweredScan run() && {
    // The results lie in memory, where the carries may not.
    Scan& scan = rows_.aligned;
    std::vector<TensorId> results;
    for (Carry& carry : scan.carries)
      results.push_back(std::exchange(carry.last, declare_like(carry.previous)));
    LoweredScan lowered;
    for (const Carry& sum : shared_.sums) declare_total(sum, lowered);
    lower(scan);
    std::vector<Job*> jobs;
    for (auto& [tensor, own] : jobs_) {
      for (Job& job : own) jobs.push_back(&job);
    }
    const RowTiles tiles = tile_rows(context_, rows_.loops, jobs);
    plan_.grid = tiles.grid;
    plan_.registers = choose_registers(context_, rows_, jobs, candidates_);

    for (std::size_t k = 0; k < results.size(); ++k)
      use_result(scan.carries[k], results[k], lowered.starts);
    arrange(scan, plan_.phases);
    for (std::size_t k = 0; k < results.size(); ++k) copy_result(scan.carries[k], results[k]);
    for_each_job(plan_.phases, [&](Job& job) {
      Write& write = job.group.nests[0].writes[0];
      write.reaches_memory = !is_register(write.tensor);
      tile_job(context_, tiles, plan_.registers, job);
    });
    find_homes(results);
    place_barriers(plan_);
    lowered.recurrence = std::move(plan_);
    return lowered;
  }

 private:
  struct Limits {
    TensorId first = -1;
    TensorId next = -1;
  };

  bool is_register(TensorId tensor) const { return plan_.registers.contains(tensor); }
  /// Whether several programs each compute the whole of a tensor.
  bool is_shared(TensorId tensor) const {
    return !rows_.loops.empty() && !rows_.axes.contains(tensor);
  }

  TensorId declare_like(TensorId tensor) {
    const TensorId made = program_.declare_like(tensor);
    if (rows_.axes.contains(tensor)) rows_.axes[made] = rows_.axes.at(tensor);
    if (is_register(tensor)) plan_.registers[made] = plan_.registers.at(tensor);
    return made;
  }

  /// The axes of a tensor, with the variables of the rows along theirs.
  Exprs axes_of(TensorId tensor) const {
    Exprs axes = axis_variables(program_.tensors[tensor].shape.size());
    const auto found = rows_.axes.find(tensor);
    for (std::size_t k = 0; found != rows_.axes.end() && k < rows_.loops.size(); ++k)
      axes[found->second[k]] = rows_.loops[k].variable;
    return axes;
  }

  Expr element_of(TensorId tensor, const Exprs& index) const {
    const Compute* stage = program_.compute_of(tensor);
    if (stage == nullptr || !stage->is_pointwise() || stage->init->has_reduce ||
        cost_of(stage->init) > kCheapStart)
      return program_.load(tensor, index);
    const Tensor& declared = program_.tensors[tensor];
    return narrow(declared.dtype, Substitution(stage->axes, index)(stage->init));
  }

  // First the stages become jobs, from which the registers follow.

  /// Any number of programs may add to an element, so the total is a float64.
  void declare_total(const Carry& sum, LoweredScan& lowered) {
    const Tensor result = program_.tensors[sum.last];
    const TensorId total = program_.declare(result.name + "_wide", DType::Float64, result.shape);
    const Exprs axes = axis_variables(result.shape.size());
    const Span& span = rows_.aligned.span;
    lowered.starts.push_back(pointwise_nest(
        program_, total, axes, cast(DType::Float64, element_of(sum.initial, axes)), span));
    lowered.ends.push_back(pointwise_nest(program_, sum.last, axes,
                                          cast(result.dtype, program_.load(total, axes)), span));
    for (auto& [version, target] : shared_.totals) target = target == sum.last ? total : target;
    // Each row has terms of its own for it, though it has no axis for the rows.
    rows_.axes[total] = {};
  }

  void lower(const Scan& scan) {
    const Redirects sources = in_place_sources(program_, scan);
    sources_.insert(sources.begin(), sources.end());
    for (const Carry& carry : scan.carries) {
      candidates_.insert({carry.previous, carry.last});
      sources_[carry.previous] = carry.last;
    }
    lower_limits(scan);
    for (const Stage& stage : scan.body) {
      const auto* compute = std::get_if<Compute>(&stage);
      const bool is_in_place = compute != nullptr && sources.contains(compute->result) &&
                               sources.at(compute->result) == start_of(*compute);
      const bool streams = is_in_place && is_streamed(program_, scan, *compute);
      program_.steps.push_back(loop_of(scan));
      match(
          stage,
          [&](const Compute& own) {
            const auto total = shared_.totals.find(own.result);
            StageJobs lowered = total != shared_.totals.end()
                                    ? jobs_adding_to(total->second, context_, rows_, own)
                                    : jobs_of(context_, rows_, own, is_in_place);
            if (is_in_place && !lowered.is_whole) {
              candidates_.erase(start_of(own));
              lowered.jobs.back().is_streamed = streams;
            }
            add(own.result, std::move(lowered));
          },
          [&](const Sort& sort) { add(sort.result, jobs_of(context_, rows_, sort)); },
          [&](const Scan& inner) { lower(inner); },
          [](const Extern&) { internal_error("an extern call cannot run on a GPU"); });
      program_.steps.pop_back();
    }
  }

  void add(TensorId result, StageJobs lowered) {
    if (lowered.is_whole && lowered.jobs[0].nest().writes.size() == 1) candidates_.insert(result);
    for (Job& job : lowered.jobs) job.depth = static_cast<int>(program_.steps.size());
    jobs_[result] = std::move(lowered.jobs);
  }

  void lower_limits(const Scan& scan) {
    if (scan.limit < 0) return;
    const Carry* carry = carry_of(scan, scan.limit);
    // Each program would read the limits of all rows, to save no more than the count does.
    if (carry == nullptr && is_shared(scan.limit) && loop_of(scan).end != kEndless &&
        !program_.tensors[scan.limit].shape.empty())
      return;
    Limits& limits = limits_[scan.carries[0].previous];
    limits.first = limit_by_row(scan, carry != nullptr ? carry->initial : scan.limit);
    if (carry != nullptr && !scan.reversed) limits.next = limit_by_row(scan, carry->next);
  }

  /// The greatest of a version of the scan's limit, for each of the programs' rows.
  TensorId limit_by_row(const Scan& scan, TensorId version) {
    const Loops rows = rows_.axes.contains(scan.limit) ? rows_.loops : Loops();
    const Exprs index = axes_of(scan.limit);
    Compute stage{program_.declare("limit", DType::Int64, extents_of(rows)),
                  variables_of(rows),
                  element_of(version, index),
                  Combine::Max,
                  {},
                  {},
                  scan.span};
    if (index.size() > rows.size()) {
      stage.loops = axis_loops(program_, {.result = scan.limit, .axes = index, .span = scan.span});
      stage.updates = {{stage.axes, std::exchange(stage.init, 0)}};
    }
    for (int axis = 0; axis < std::ssize(rows); ++axis) rows_.axes[stage.result].push_back(axis);
    add(stage.result, jobs_of(context_, rows_, stage, false));
    return stage.result;
  }

  // Then the jobs are put in order, with the copies that the carries need.

  TensorId home_of(TensorId tensor) const {
    while (sources_.contains(tensor)) tensor = sources_.at(tensor);
    return tensor;
  }

  /// Lets a carry in memory lie in the scan's result, unless programs would share that.
  void use_result(const Carry& carry, TensorId result, std::vector<Nest>& starts) {
    if (is_register(carry.previous) || is_shared(carry.previous)) return;
    sources_[carry.last] = result;
    started_.insert(carry.previous);
    if (is_overwritten(carry)) return;
    const Exprs axes = axis_variables(program_.tensors[result].shape.size());
    starts.push_back(pointwise_nest(program_, result, axes, element_of(carry.initial, axes),
                                    rows_.aligned.span));
  }

  /// Whether the steps store every element of a carry, and read none.
  bool is_overwritten(const Carry& carry) const {
    const Scan& scan = rows_.aligned;
    const std::vector<const Compute*> writers = writers_of(program_, scan, carry);
    if (scan.limit >= 0 || writers.size() != 1 || writers[0]->combine != Combine::Assign)
      return false;
    Nest all = nest_of_assignments(*writers[0]);
    all.kept.insert(all.kept.begin(), scan.loop());
    const auto is_sure = [](const Write& write) {
      return is_true(write.guard) && tensors_read(write.index).empty();
    };
    return std::ranges::all_of(all.writes, is_sure) && is_exclusive(program_, all) &&
           covers(context_, all);
  }

  void copy_result(const Carry& carry, TensorId result) {
    if (started_.contains(carry.previous) || count_readers(program_, result) == 0) return;
    if (rows_.axes.contains(carry.last)) rows_.axes[result] = rows_.axes.at(carry.last);
    Job job = copy(carry.last, result, rows_.aligned.span);
    if (is_shared(result)) job.group.nests[0].writes[0].guard = eq(plan_.program, 0);
    plan_.phases.emplace_back(std::move(job));
  }

  Job copy(TensorId from, TensorId to, const Span& span) {
    const Exprs axes = axes_of(to);
    const Compute stage{.result = to, .axes = axes, .init = element_of(from, axes), .span = span};
    return jobs_of(context_, rows_, stage, false).jobs[0];
  }

  /// For a carry in memory.
  void pass_on(TensorId from, TensorId previous, const Span& span, Phases& phases) {
    if (is_register(from) || home_of(from) != home_of(previous))
      phases.emplace_back(copy(from, previous, span));
  }

  void append_jobs_of(TensorId tensor, Phases& phases) {
    if (tensor >= 0) std::ranges::move(jobs_.at(tensor), std::back_inserter(phases));
  }

  void arrange(const Scan& scan, Phases& phases) {
    const Limits limits = limits_[scan.carries[0].previous];
    StepLoop steps{loop_of(scan), scan.count, scan.reversed, limits.first, limits.next};
    steps.reason = scan.reason;
    steps.cause = scan.cause;
    append_jobs_of(limits.first, phases);
    for (const Stage& stage : scan.body) {
      if (const auto* inner = std::get_if<Scan>(&stage)) {
        arrange(*inner, steps.body);
      } else {
        append_jobs_of(results_of(stage)[0], steps.body);
      }
    }
    append_jobs_of(limits.next, steps.body);
    Phases after;
    for (const Carry& carry : scan.carries) {
      if (is_register(carry.previous)) {
        steps.carries.push_back(in_registers(carry, scan.span, phases, after));
        continue;
      }
      if (!started_.contains(carry.previous))
        pass_on(carry.initial, carry.previous, scan.span, phases);
      pass_on(carry.next, carry.previous, scan.span, steps.body);
    }
    phases.emplace_back(std::move(steps));
    std::ranges::move(after, std::back_inserter(phases));
  }

  /// Loads the initial value, and stores the last, if they lie in memory.
  Carry in_registers(const Carry& carry, const Span& span, Phases& before, Phases& after) {
    Carry own = carry;
    if (!is_register(carry.initial)) {
      own.initial = declare_like(carry.previous);
      before.emplace_back(copy(carry.initial, own.initial, span));
    }
    if (!is_register(carry.last)) {
      own.last = declare_like(carry.previous);
      after.emplace_back(copy(own.last, carry.last, span));
    }
    return own;
  }

  void find_homes(const std::vector<TensorId>& results) {
    const std::vector<TensorId> defined = tensors_defined(rows_.aligned);
    std::set<TensorId> own(defined.begin(), defined.end());
    std::set<TensorId> reads;
    std::set<TensorId> writes;
    for_each_job(plan_.phases, [&](const Job& job) {
      own.insert(job.nest().writes[0].tensor);
      for (const TensorId tensor : reads_of(job.nest())) reads.insert(tensor);
    });
    for_each_of<Scan>({rows_.aligned}, [&](const Scan& scan) {
      for (const TensorId tensor : tensors_read({scan.count})) reads.insert(tensor);
    });
    Redirects copies;
    for (const TensorId tensor : own) {
      reads.erase(tensor);
      if (is_register(tensor)) continue;
      TensorId home = home_of(tensor);
      if (is_shared(tensor) && !contains(results, tensor)) {
        const Tensor like = program_.tensors[home];
        if (!copies.contains(home)) {
          copies[home] = program_.declare(like.name, like.dtype,
                                          joined({{programs_of(plan_.grid)}, like.shape}));
        }
        home = copies[home];
      }
      writes.insert(plan_.homes[tensor] = home);
    }
    plan_.reads = {reads.begin(), reads.end()};
    plan_.writes = {writes.begin(), writes.end()};
  }

  Context& context_;
  Program& program_;
  SharedSums shared_;
  ScanRows& rows_ = shared_.rows;
  Recurrence plan_;
  /// By the stage's result.
  std::map<TensorId, std::vector<Job>> jobs_;
  /// By the `previous` of the scan's first carry.
  std::map<TensorId, Limits> limits_;
  /// Each tensor that takes over the memory of another, if it lies in memory at all.
  Redirects sources_;
  /// The tensors that are computed whole, and that nothing updates in part.
  std::set<TensorId> candidates_;
  /// The `previous` of the carries that have their initial values before the launch.
  std::set<TensorId> started_;
};

}  // namespace

LoweredScan lower_scan(Context& context, const Scan& scan) {
  return ScanLowering(context, scan).run();
}

}  // namespace opwright::gpu
