#include "gpu/schedule/step_jobs.h"

#include <fmt/core.h>

#include <stdexcept>

#include "analysis/access.h"
#include "analysis/variables.h"
#include "gpu/schedule/products.h"
#include "gpu/schedule/stage_nests.h"

namespace opwright::gpu {
namespace {

Job job_of(const ScanRows& rows, Nest nest) {
  // An axis of one element then has the index 0 in every access, and takes no lanes.
  const auto runs_once = [](const Loop& loop) { return loop.begin == 0 && loop.end == 1; };
  const Exprs once = variables_of(filtered(nest.kept, runs_once));
  std::erase_if(nest.kept, runs_once);
  nest = renamed(std::move(nest), once, Exprs(once.size(), 0));

  Job job;
  if (rows.axes.contains(nest.writes[0].tensor)) job.group.root.loops = rows.loops;
  expect(is_subset(variables_of(job.group.root.loops), variables_of(nest.kept)),
         "a stage has lost a loop of its scan's rows");
  job.group.nests = {refreshed(std::move(nest), variables_of(rows.loops))};
  return job;
}

/// The loops in which two iterations may write the same element.
Loops colliding_loops(const Program& program, const Nest& nest) {
  const std::vector indices = mapped(nest.writes, &Write::index);
  return loops_without(nest.kept,
                       determined_variables(Facts(program).within(nest.kept), nest.kept, indices));
}

bool has_few_terms(const Context& context, const Nest& nest) {
  const Expr terms =
      iterations_of(colliding_loops(context.program, nest)) * std::ssize(nest.writes);
  return context.holds(le(terms, context.grains.longest_run));
}

StageJobs summed_widely(Context& context, ScanRows& rows, const Compute& stage) {
  Program& program = context.program;
  const Tensor result = program.tensors[stage.result];
  Compute wide = stage;
  wide.result = program.declare(result.name + "_wide", DType::Float64, result.shape);
  if (rows.axes.contains(stage.result)) rows.axes[wide.result] = rows.axes.at(stage.result);
  wide.init = cast(DType::Float64, stage.init);
  for (Update& update : wide.updates) update.value = cast(DType::Float64, update.value);
  StageJobs all = jobs_of(context, rows, wide, false);
  const Expr total = cast(result.dtype, program.load(wide.result, stage.axes));
  all.jobs.push_back(
      job_of(rows, pointwise_nest(program, stage.result, stage.axes, total, stage.span)));
  return {std::move(all.jobs)};
}

Job updating_job(const Context& context, const ScanRows& rows, Nest nest, bool may_collide) {
  const Write& first = nest.writes[0];
  const DType dtype = context.program.tensors[first.tensor].dtype;
  const bool is_free_sum =
      first.combine == Combine::Add && !(may_collide && context.settings.is_deterministic);
  const bool is_atomic =
      first.combine != Combine::Assign && has_atomics(dtype) && (is_integer(dtype) || is_free_sum);
  const bool is_ordered = may_collide && !is_atomic;
  for (Write& write : nest.writes) write.is_atomic = is_atomic;
  if (is_ordered) nest.product.reset();
  Job job = job_of(rows, std::move(nest));
  job.is_ordered = is_ordered;
  if (is_ordered) job.ordered = variables_of(colliding_loops(context.program, job.nest()));
  return job;
}

}  // namespace

StageJobs jobs_of(Context& context, ScanRows& rows, const Compute& stage, bool is_in_place) {
  const Program& program = context.program;
  const Compute regular = regularised(context, stage);
  const auto start = [&] {
    return job_of(rows,
                  pointwise_nest(program, regular.result, regular.axes, regular.init, stage.span));
  };
  if (regular.is_pointwise()) return {{start()}, true};

  const bool assigns = regular.combine == Combine::Assign;
  Nest nest = assigns ? nest_of_assignments(regular) : nest_of_updates(regular);
  if (!assigns) nest.product = product_of(context, regular);
  // No other program can take a part of a deep product.
  if (nest.product &&
      !context.holds(le(iterations_of(nest.reduced), context.grains.deepest_product)))
    nest.product.reset();
  const bool owns_elements = is_exclusive(program, nest);
  if (owns_elements && covers(context, nest))
    return {{job_of(rows, with_starts(program, regular, std::move(nest)))}, true};

  const bool may_collide = !owns_elements && !(assigns && is_collision_free(program, regular));
  if (may_collide && !is_in_place && regular.combine == Combine::Add &&
      program.tensors[regular.result].dtype == DType::Float32 && !has_few_terms(context, nest))
    return summed_widely(context, rows, regular);
  StageJobs all;
  if (!is_in_place) all.jobs.push_back(start());
  all.jobs.push_back(updating_job(context, rows, std::move(nest), may_collide));
  return all;
}

StageJobs jobs_adding_to(TensorId total, const Context& context, const ScanRows& rows,
                         const Compute& stage) {
  Compute regular = regularised(context, stage);
  if (regular.is_pointwise()) return {};
  regular.result = total;
  // The nest must keep the rows, as if they were axes of the result.
  for (Update& update : regular.updates)
    update.index = joined({update.index, variables_of(rows.loops)});
  Nest nest = nest_of_updates(regular);
  for (Write& write : nest.writes) write.index.resize(stage.axes.size());
  Job job = job_of(rows, std::move(nest));
  job.is_shared_sum = true;
  return {{std::move(job)}};
}

StageJobs jobs_of(Context& context, ScanRows& rows, const Sort& sort) {
  const std::int64_t longest = context.grains.longest_ranking_in_step();
  if (!context.holds(le(context.program.tensors[sort.keys].shape.back(), longest)))
    refuse(fmt::format("a step of a sequential loop sorts more than {} keys", longest), sort.span);
  return {{job_of(rows, ranking_nest(context.program, sort))}};
}

void refuse(const std::string& cause, const Span& span) {
  throw std::runtime_error(Error(ErrorKind::Compile, cause, span).what());
}

}  // namespace opwright::gpu
