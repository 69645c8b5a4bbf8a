#include "cpu/loops/lower_recurrence.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "cpu/loops/grid.h"

namespace opwright::loops {
namespace {

void add_step_variables(const std::vector<Step>& steps, Exprs& variables) {
  for (const Step& step : steps) {
    if (const auto* scan = std::get_if<Sequential>(&step)) variables.push_back(scan->loop.variable);
    add_step_variables(steps_within(step), variables);
  }
}

class RecurrenceLowering {
 public:
  RecurrenceLowering(const Recurrence& plan, const Storage& storage, LowerStep lower_step)
      : plan_(plan), storage_(storage), lower_step_(lower_step) {
    add_step_variables(plan.steps, step_variables_);
    for (const TensorId tensor : plan.own) members_[storage.home_of(tensor)].push_back(tensor);
  }

  Block run(Context context) {
    Block block;
    if (plan_.rows.empty()) {
      const Exprs bases = allocate_steady(block, context);
      place_steady(context);
      append(block, lower_steps(plan_.steps, context));
      for (const Expr& base : bases) release(block, context, base);
      return block;
    }
    side_ = box_side(block, context);
    Grid boxes(block);
    boxes.cut(side_);
    context.peers = boxes.count();
    Grid tasks(block);
    const Expr threads = invoke(block, "ow_thread_count", {});
    tasks.cut_into({variable("box"), 0, boxes.count()},
                   select(eq(threads, 1), 1, threads * costs::kTasksPerThread), 1);

    Parallel parallel{variable("status"), variable("task"), tasks.count(), variable("scratch"), 0};
    parallel.name = "recurrence";
    const Exprs bases = allocate_steady(parallel.body, context);
    const Loop own = tasks.box(parallel.body, parallel.task)[0];
    For each{own.variable, own.begin, own.end};
    context.box = boxes.box(each.body, own.variable);
    place_steady(context);
    append(each.body, lower_steps(plan_.steps, context));
    parallel.body.emplace_back(std::move(each));
    for (const Expr& base : bases) release(parallel.body, context, base);
    run_tasks(block, std::move(parallel));
    return block;
  }

 private:
  /// Whether a tensor has one size throughout.
  bool is_steady(const Program& program, TensorId tensor) const {
    const Exprs& shape = program.tensors[tensor].shape;
    const auto is_own = [&](TensorId read) { return plan_.own.contains(read); };
    const auto moves = [&](const Expr& size) { return uses_any(size, step_variables_); };
    return std::ranges::none_of(shape, moves) && std::ranges::none_of(tensors_read(shape), is_own);
  }

  /// The size of a box follows from the tensors' sizes alone, since sums may be cut by it.
  Side box_side(Block& block, const Context& context) const {
    const Memory& memory = context.memory;
    Loops loops = map_bounds(plan_.rows, memory.lowering({}));
    Expr rows = real(1);
    for (const Loop& loop : loops) rows = rows * real(maximum(loop.end, 1));
    Expr bytes = real(1);
    for (const auto& [home, members] : members_) {
      const auto is_hot = [&](TensorId tensor) { return plan_.hot.contains(tensor); };
      if (is_steady(memory.program(), home) && std::ranges::any_of(members, is_hot))
        bytes = bytes + memory.bytes_for(members.front());
    }
    const Expr fitting = times(real(context.target.grains.step_bytes) * rows, bytes);
    const Expr wanted =
        plan_.is_ragged ? 1 : minimum(fitting, times(rows, real(costs::kFewestBoxes)));
    return side_of(block, loops, let(block, "rows", clamp(wanted, plan_.granule, INT32_MAX)),
                   plan_.granule);
  }

  /// A tensor with the shape of one box's part of it, in lowered sizes.
  Tensor part_of(const Memory& memory, TensorId tensor) const {
    Tensor part = memory.program().tensors[tensor];
    part.shape = memory.lower(part.shape, {});
    const auto axes = plan_.axes.find(tensor);
    for (std::size_t k = 0; axes != plan_.axes.end() && k < side_.sizes.size(); ++k)
      part.shape[axes->second[k]] = side_.sizes[k];
    return part;
  }

  /// Gives memory to a home, and adds it to `releases` unless it is on the stack.
  void allocate_home(Block& block, const Context& context, TensorId home, Exprs& releases) {
    const Tensor part = part_of(context.memory, home);
    const Expr bytes = bytes_in(part.dtype, part.shape);
    if (bytes->op != Op::Constant || bytes->value.real > costs::kLargestLocalBytes) {
      bases_[home] = releases.emplace_back(allocate(block, context, bytes));
      return;
    }
    bases_[home] = variable(part.name);
    block.emplace_back(Local{bases_[home], static_cast<std::int64_t>(bytes->value.real)});
  }

  void place_home(Context& context, TensorId home) const {
    const Tensor part = part_of(context.memory, home);
    Buffer buffer{.base = bases_.at(home),
                  .strides = strides_of(part),
                  .origin = Exprs(part.shape.size(), Expr(0)),
                  .is_cached = true,
                  .elements = elements_in(part.shape)};
    const auto axes = plan_.axes.find(home);
    for (std::size_t k = 0; axes != plan_.axes.end() && k < plan_.rows.size(); ++k)
      buffer.origin[axes->second[k]] = context.box[k].begin;
    for (const TensorId member : members_.at(home)) context.memory.place(member, buffer);
  }

  Exprs allocate_steady(Block& block, const Context& context) {
    Exprs releases;
    for (const TensorId home : members_ | std::views::keys) {
      if (plan_.own.contains(home) && is_steady(context.memory.program(), home))
        allocate_home(block, context, home, releases);
    }
    return releases;
  }

  void place_steady(Context& context) const {
    for (const auto& [home, members] : members_) {
      if (bases_.contains(home)) place_home(context, home);
      if (plan_.own.contains(home)) continue;
      for (const TensorId member : members)
        context.memory.place(member, Buffer(context.memory[home]));
    }
  }

  Block lower_steps(const std::vector<Step>& steps, Context& context) {
    Block block;
    Exprs releases;
    for (const Step& step : steps) {
      const auto* scan = std::get_if<Sequential>(&step);
      for (const TensorId tensor :
           scan == nullptr ? tensors_written(step) : std::vector<TensorId>()) {
        const TensorId home = storage_.home_of(tensor);
        if (!plan_.own.contains(home) || bases_.contains(home)) continue;
        allocate_home(block, context, home, releases);
        place_home(context, home);
      }
      append(block,
             scan != nullptr ? lower_scan(*scan, context) : lower_step_(step, storage_, context));
      // Sizes may read these, and must not be read any earlier.
      for (const TensorId tensor : tensors_written(step)) {
        const TensorId home = storage_.home_of(tensor);
        const Tensor& declared = context.memory.program().tensors[tensor];
        if (!declared.shape.empty() || is_float(declared.dtype) || !members_.contains(home))
          continue;
        for (const TensorId member : members_.at(home))
          context.memory.synchronise(block, {context.memory.program().load(member, {})});
      }
    }
    for (const Expr& base : releases) release(block, context, base);
    return block;
  }

  /// The greatest limit of the rows in the box.
  Expr greatest_limit(Block& block, TensorId limit, const Context& context) const {
    Memory memory = context.memory;
    const Exprs& shape = memory.program().tensors[limit].shape;
    Loops loops;
    for (const Expr& size : shape) loops.push_back({variable("row"), 0, size});
    Expr greatest = memory.program().load(limit, variables_of(loops));
    memory.synchronise(block, {greatest});
    greatest = memory.lower({greatest}, loops)[0];
    loops = map_bounds(std::move(loops), memory.lowering({}));
    const auto axes = plan_.axes.find(limit);
    for (std::size_t k = 0; axes != plan_.axes.end() && k < plan_.rows.size(); ++k) {
      Loop& loop = loops[axes->second[k]];
      loop = {loop.variable, context.box[k].begin, context.box[k].end};
    }
    for (const Loop& loop : std::views::reverse(loops))
      greatest =
          reduce(Reduction::Max, loop.variable, loop.begin, loop.end, boolean(true), greatest);
    return let(block, "limit", greatest);
  }

  Block lower_scan(const Sequential& scan, Context context) {
    Block block;
    Expr count = let(block, "count", context.memory.lower(scan.loop.end));
    if (scan.limit >= 0 && !scan.limit_falls)
      count = minimum(count, greatest_limit(block, scan.limit, context));
    const Expr& step = scan.loop.variable;
    For loop{scan.reversed ? variable("countdown") : step, 0, count};
    if (scan.reversed) loop.body.emplace_back(Let{step, count - 1 - loop.variable});
    context.memory.enter(scan.loop);
    if (scan.limit_falls) {
      const Expr limit = greatest_limit(loop.body, scan.limit, context);
      loop.body.emplace_back(If{le(limit, step), {Break{}}});
    }
    append(loop.body, lower_steps(scan.steps, context));
    block.emplace_back(std::move(loop));
    return block;
  }

  const Recurrence& plan_;
  const Storage& storage_;
  LowerStep lower_step_;
  Exprs step_variables_;
  /// The recurrence's own tensors, by their homes.
  std::map<TensorId, std::vector<TensorId>> members_;
  std::map<TensorId, Expr> bases_;
  Side side_;
};

}  // namespace

Block lower_recurrence(const Recurrence& recurrence, const Storage& storage, const Context& context,
                       LowerStep lower_step) {
  return RecurrenceLowering(recurrence, storage, lower_step).run(context);
}

}  // namespace opwright::loops
