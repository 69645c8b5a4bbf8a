#include "gpu/schedule/lower_stages.h"

#include <algorithm>
#include <memory>
#include <set>

#include "analysis/access.h"
#include "analysis/variables.h"
#include "gpu/schedule/float_scatters.h"
#include "gpu/schedule/lower_scan.h"
#include "gpu/schedule/products.h"
#include "gpu/schedule/stage_nests.h"

namespace opwright::gpu {
namespace {

class Lowering {
 public:
  Lowering(Context& context, std::span<const TensorId> own)
      : context_(context), program_(context.program), own_(own) {}

  std::vector<Task> tasks() && {
    for (const Stage& stage : std::vector(program_.stages)) {
      match(
          stage, [&](const Compute& compute) { lower(compute); },
          [&](const Sort& sort) { lower(sort); }, [&](const Scan& scan) { lower(scan); },
          [](const Extern&) { internal_error("an extern call cannot run on a GPU"); });
    }
    drop_unread_starts();
    return std::move(tasks_);
  }

 private:
  void add(Nest nest) { tasks_.emplace_back(refreshed(std::move(nest))); }

  void lower(const Compute& written) {
    const Compute stage = regularised(context_, written);
    if (stage.is_pointwise()) return start(stage);
    if (stage.combine == Combine::Assign) return assign(stage);
    Nest nest = nest_of_updates(stage);
    nest.product = product_of(context_, stage);
    const bool owns_elements = is_exclusive(program_, nest);
    if (owns_elements && covers(context_, nest)) return gather(stage, std::move(nest));
    if (!has_atomics(program_.tensors[stage.result].dtype)) return scatter_widely(stage);
    if (!owns_elements && is_float(stage.init->type) && stage.combine == Combine::Add) {
      const FloatScatter scatter = sum_floats(context_, stage, std::move(nest));
      if (scatter.needs_start) start(stage);
      for (const Nest& each : scatter.nests) add(each);
    } else {
      start(stage);
      add(std::move(nest));
    }
  }

  /// Stores `init`; or takes over the memory of a dead temporary that holds it already.
  void start(const Compute& stage) {
    const TensorId source = stage.init->tensor;
    const bool orders_bits = is_float(stage.init->type) && stage.combine >= Combine::Max;
    if (stage.is_pointwise() || orders_bits || !can_take_over(stage)) {
      Nest nest = pointwise_nest(program_, stage.result, stage.axes, stage.init, stage.span);
      if (!stage.is_pointwise()) nest.writes[0].precedes = stage.combine;
      return add(std::move(nest));
    }
    for (Task& task : tasks_) {
      if (Nest* nest = std::get_if<Nest>(&task)) {
        for (Write& write : nest->writes) {
          if (write.tensor == source) write.tensor = stage.result;
        }
      }
    }
  }

  bool can_take_over(const Compute& stage) const {
    if (stage.init->op != Op::Load || stage.init->args != stage.axes) return false;
    const TensorId id = stage.init->tensor;
    const Tensor& source = program_.tensors[id];
    const Tensor& result = program_.tensors[stage.result];
    const auto is_other_writer = [&](const Task& task) {
      return !std::holds_alternative<Nest>(task) && contains(writes_of(task), id);
    };
    return program_.stage_of(id) != nullptr && source.dtype == result.dtype &&
           source.shape == result.shape && count_readers(program_, id) == 1 &&
           !contains(tensors_read(update_expressions(stage)), id) &&
           std::ranges::none_of(tasks_, is_other_writer);
  }

  /// Each element is stored once, with its start.
  void gather(const Compute& stage, Nest nest) {
    if (nest.product && !contains(own_, stage.result)) {
      if (const auto call = as_library_product(context_, stage, nest)) {
        tasks_.emplace_back(*call);
        return;
      }
    }
    add(with_starts(program_, stage, std::move(nest)));
  }

  /// For a dtype that the device has no atomics for.
  void scatter_widely(Compute stage) {
    const Compute written = stage;
    const Tensor tensor = program_.tensors[stage.result];
    stage.result = program_.declare(
        tensor.name, tensor.dtype == DType::UInt32 ? DType::Int64 : DType::Int32, tensor.shape);
    stage.init = cast(DType::Int64, narrow(tensor.dtype, stage.init));
    if (tensor.dtype == DType::Bool && stage.combine == Combine::Add) stage.combine = Combine::Max;
    for (Update& update : stage.updates) update.value = cast(DType::Int64, update.value);
    lower(stage);
    add(pointwise_nest(program_, written.result, stage.axes,
                       cast(written.init->type, program_.load(stage.result, stage.axes)),
                       stage.span));
  }

  void assign(Compute stage) {
    if (!is_collision_free(program_, stage)) keep_last_writers(stage);
    Nest nest = nest_of_assignments(stage);
    if (is_exclusive(program_, nest) && covers(context_, nest))
      return gather(stage, std::move(nest));
    start(stage);
    add(std::move(nest));
  }

  /// Guards each update, so that only the last to reach an element is made. Iterations are ordered
  /// by one key for each run of static loops and for each other loop, and a maximum settles each.
  void keep_last_writers(Compute& stage) {
    const Exprs determined = determined_variables(Facts(program_).within(stage.loops), stage);
    Loops run;
    for (const Loop& loop : loops_without(stage.loops, determined)) {
      if (context_.is_static(loop)) {
        run.push_back(loop);
        continue;
      }
      if (!run.empty()) keep_greatest(stage, position_in(run), iterations_of(run), 0);
      keep_greatest(stage, loop.variable, {}, 0);
      run.clear();
    }
    const auto count = std::ssize(stage.updates);
    if (!run.empty() || count > 1)
      keep_greatest(stage, position_in(run) * count, iterations_of(run) * count, 1);
  }

  /// The key rises by `step` from one update to the next. With a `limit`, it lies below that.
  void keep_greatest(Compute& stage, const Expr& key, const Expr& limit, std::int64_t step) {
    const bool is_short = limit && context_.holds(le(limit, std::int64_t{1} << 30));
    Compute winner = stage;
    winner.result = program_.declare("last_writer", is_short ? DType::Int32 : DType::Int64,
                                     Exprs(program_.tensors[stage.result].shape));
    winner.init = limit ? -1 : identity_of(Reduction::Max, DType::Int64);
    winner.combine = Combine::Max;
    for (std::int64_t k = 0; k < std::ssize(stage.updates); ++k) {
      Update& update = stage.updates[k];
      winner.updates[k].value = key + k * step;
      update.guard = update.guard & eq(program_.load(winner.result, update.index), key + k * step);
    }
    lower(winner);
  }

  void lower(const Sort& sort) {
    const Exprs shape = program_.tensors[sort.keys].shape;
    if (!context_.holds(le(shape.back(), context_.grains.longest_ranking))) {
      tasks_.emplace_back(sort);
      return;
    }
    add(ranking_nest(program_, sort));
  }

  void lower(const Scan& scan) {
    LoweredScan lowered = lower_scan(context_, scan);
    for (Nest& nest : lowered.starts) add(std::move(nest));
    tasks_.emplace_back(std::make_shared<const Recurrence>(std::move(lowered.recurrence)));
    for (Nest& nest : lowered.ends) add(std::move(nest));
  }

  /// A scan computes a cheap initial value for itself.
  void drop_unread_starts() {
    std::set<TensorId> unread;
    for_each_of<Scan>(program_.stages, [&](const Scan& scan) {
      for (const Carry& carry : scan.carries) unread.insert(carry.initial);
    });
    for (const TensorId result : program_.results) unread.erase(result);
    for (const Task& task : tasks_) {
      for (const TensorId tensor : reads_of(task)) unread.erase(tensor);
    }
    std::erase_if(tasks_, [&](const Task& task) {
      return std::ranges::all_of(writes_of(task),
                                 [&](TensorId tensor) { return unread.contains(tensor); });
    });
  }

  Context& context_;
  Program& program_;
  std::span<const TensorId> own_;
  std::vector<Task> tasks_;
};

}  // namespace

std::vector<Task> lower_stages(Context& context, std::span<const TensorId> own) {
  return Lowering(context, own).tasks();
}

}  // namespace opwright::gpu
