#include "gpu/schedule/lower_stages.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "gpu/schedule/float_scatters.h"
#include "gpu/schedule/products.h"
#include "ir/traverse.h"

namespace opwright::gpu {
namespace {

bool has_atomics(DType dtype) {
  return dtype == DType::Int32 || dtype == DType::Int64 || dtype >= DType::Float32;
}

/// Starts each static loop at zero. A loop of the index that is empty unless a condition holds
/// always runs, under that guard, so that it can be part of the grid.
Compute regularised(const Context& context, Compute stage) {
  Exprs indices;
  for (const Update& update : stage.updates) indices = joined({indices, update.index});
  Substitution shift;
  for (Loop& loop : stage.loops) {
    if (const Expr end = loop.end;
        is_switched(context, loop) && !variables_in({loop}, indices).empty()) {
      loop.end = end[1];
      for (Update& update : stage.updates) update.guard = end[0] & update.guard;
    }
    if (!context.is_static(loop) || loop.begin == 0) continue;
    shift.add(loop.variable, loop.variable + loop.begin);
    // The extent of an empty loop might wrap.
    loop = {loop.variable, 0, select(lt(loop.begin, loop.end), loop.extent(), 0), loop.span};
  }
  stage = simplify(context.program, map_updates(std::move(stage), std::ref(shift)));
  // That may have made other loops static.
  const auto is_shifted = [&](const Loop& loop) {
    return context.is_static(loop) && loop.begin != 0;
  };
  return std::ranges::any_of(stage.loops, is_shifted) ? regularised(context, std::move(stage))
                                                      : stage;
}

/// The stage's updates as atomics. The loops that no index needs are reduced first, and updates
/// with one index are joined.
Nest nest_of_updates(const Compute& stage) {
  Exprs indices;
  for (const Update& update : stage.updates) indices = joined({indices, update.index});
  Nest nest{.kept = loops_behind(stage.loops, indices), .span = stage.span};
  nest.reduced = loops_without(stage.loops, variables_of(nest.kept));
  const bool is_any = stage.init->type == DType::Bool && stage.combine == Combine::Add;
  const Combine combine = is_any ? Combine::Max : stage.combine;
  const Expr identity = identity_of(reduction_of(combine), stage.init->type);
  for (const Update& update : stage.updates) {
    Write write{stage.result, update.index, update.value, update.guard, combine};
    if (!nest.reduced.empty()) {
      write.value = variable("total", update.value->type);
      write.guard = boolean(true);
      nest.accumulations.push_back(
          {write.value, reduction_of(combine), update.value, update.guard});
    }
    const auto same = std::ranges::find(nest.writes, update.index, &Write::index);
    if (same == nest.writes.end()) {
      nest.writes.push_back(write);
    } else {
      same->value = combined(combine, select(same->guard, same->value, identity),
                             select(write.guard, write.value, identity));
      same->guard = same->guard | write.guard;
    }
  }
  return nest;
}

/// Whether no two of the nest's writes, in any iterations, name one element.
bool is_exclusive(const Program& program, const Nest& nest) {
  std::vector<Exprs> indices;
  for (const Write& write : nest.writes) {
    for (const Exprs& earlier : indices) {
      bool differs = false;
      for (std::size_t axis = 0; axis < earlier.size(); ++axis)
        differs |= Polynomial::of(write.index[axis] - earlier[axis]).as_constant().value_or(0) != 0;
      if (!differs) return false;
    }
    indices.push_back(write.index);
  }
  return determined_variables(Facts(program).within(nest.kept), nest.kept, indices).size() ==
         nest.kept.size();
}

/// Whether the writes of an exclusive nest name every element.
bool covers(const Context& context, const Nest& nest) {
  const Exprs& shape = context.program.tensors[nest.writes[0].tensor].shape;
  const Facts facts = Facts(context.program).within(nest.kept);
  Expr elements = 1;
  for (const Expr& size : shape) elements = elements * maximum(size, 0);
  const auto is_inside = [&](const Expr& index, const Expr& size) {
    if (facts.proves(inside(index, size))) return true;
    const std::optional<Expr> least = facts.extreme(index, nest.kept, -1);
    const std::optional<Expr> greatest = facts.extreme(index, nest.kept, 1);
    return least && greatest && context.holds(le(0, *least) & lt(*greatest, size));
  };
  return std::ranges::all_of(nest.writes,
                             [&](const Write& write) {
                               return std::ranges::equal(write.index, shape, is_inside);
                             }) &&
         context.holds(eq(iterations_of(nest.kept) * std::ssize(nest.writes), elements));
}

class Lowering {
 public:
  Lowering(Context& context, std::span<const TensorId> own)
      : context_(context), program_(context.program), own_(own) {}

  std::vector<Task> tasks() && {
    for (const Stage& stage : std::vector(program_.stages)) {
      match(
          stage, [&](const Compute& compute) { lower(compute); },
          [&](const Sort& sort) { lower(sort); },
          [](const Scan& scan) -> void {
            throw Error(ErrorKind::Compile, "a sequential loop has no form on this route",
                        scan.span);
          },
          [](const Extern&) { internal_error("an extern call cannot run on a GPU"); });
    }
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
      return !std::holds_alternative<Nest>(task) && writes_of(task)[0] == id;
    };
    return program_.stage_of(id) != nullptr && source.dtype == result.dtype &&
           source.shape == result.shape && count_readers(program_, id) == 1 &&
           std::ranges::count(tensors_read(update_expressions(stage)), id) == 0 &&
           std::ranges::none_of(tasks_, is_other_writer);
  }

  /// Each element is stored once, with its start.
  void gather(const Compute& stage, Nest nest) {
    if (nest.product && std::ranges::count(own_, stage.result) == 0) {
      if (const auto call = as_library_product(context_, stage, nest)) {
        tasks_.emplace_back(*call);
        return;
      }
    }
    Simplifier simplify(Facts(program_).within(nest.kept));
    for (Write& write : nest.writes) {
      const Expr init = simplify(narrow(program_.tensors[stage.result].dtype,
                                        Substitution(stage.axes, write.index)(stage.init)));
      const bool is_idle = write.combine != Combine::Assign &&
                           init == identity_of(reduction_of(write.combine), init->type);
      write.value = select(
          write.guard, is_idle ? write.value : combined(write.combine, init, write.value), init);
      write.guard = boolean(true);
      write.combine = Combine::Assign;
    }
    add(std::move(nest));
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
    Nest nest{.kept = stage.loops, .span = stage.span};
    for (const Update& update : stage.updates)
      nest.writes.push_back({stage.result, update.index, update.value, update.guard});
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
    const Exprs axes = axis_variables(shape.size());
    Nest nest = pointwise_nest(program_, sort.keys, axes, axes.back(), sort.span);
    const Expr other = variable("other");
    nest.reduced = {{other, 0, shape.back()}};
    Exprs index = axes;
    const Expr own_key = program_.load(sort.keys, index);
    index.back() = other;
    const Expr other_key = program_.load(sort.keys, index);
    const auto precedes = [&](Expr a, Expr b) {
      if (sort.descending) std::swap(a, b);
      return is_float(a->type) ? ~le(b, a) & eq(a, a) : lt(a, b);
    };
    const Expr is_before =
        select(lt(other, axes.back()), ~precedes(own_key, other_key), precedes(other_key, own_key));
    index.back() = variable("rank");
    nest.accumulations = {{index.back(), Reduction::Sum, cast(DType::Int64, is_before)}};
    nest.writes = {{sort.result, index, axes.back()}};
    add(std::move(nest));
  }

  Context& context_;
  Program& program_;
  std::span<const TensorId> own_;
  std::vector<Task> tasks_;
};

}  // namespace

Nest pointwise_nest(const Program& program, TensorId tensor, const Exprs& axes, const Expr& value,
                    const Span& span) {
  return {.kept = axis_loops(program, {.result = tensor, .axes = axes, .span = span}),
          .writes = {{tensor, axes, value}},
          .span = span};
}

std::vector<Task> lower_stages(Context& context, std::span<const TensorId> own) {
  return Lowering(context, own).tasks();
}

}  // namespace opwright::gpu
