#include <utility>

#include "analysis/variables.h"
#include "gpu/triton/emitter.h"

namespace opwright::gpu {

bool Emitter::is_register(TensorId tensor) const {
  return recurrence_ != nullptr && recurrence_->registers.contains(tensor);
}

bool Emitter::is_mutable(TensorId tensor) const {
  return recurrence_ != nullptr && recurrence_->homes.contains(tensor);
}

void Emitter::barrier() {
  out_.statement(out_.current_suite(), "tl.debug_barrier()", {});
}

void Emitter::emit(const std::vector<Phase>& phases) {
  for (const Phase& phase : phases) {
    pinned_suite_ = out_.current_suite();
    match(
        phase, [&](const Job& job) { emit(job); }, [&](const Barrier&) { barrier(); },
        [&](const StepLoop& steps) { emit(steps); });
  }
}

void Emitter::emit(const Job& job) {
  job_ = &job;
  group_ = &job.group;
  summing_.clear();
  align_accesses();
  // What all rows share is written once, and not for each of them.
  const std::vector<OpenAxis> rows = axes_;
  if (job.group.root.loops.empty()) axes_.clear();
  emit(job.group.root.children[0]);
  axes_ = rows;
}

void Emitter::write_in_step(Write write) {
  const DType dtype = program_.tensors[write.tensor].dtype;
  if (is_register(write.tensor)) {
    registers_[write.tensor] = out_.typed(value(narrow(dtype, write.value)));
    return;
  }
  if (job_->is_shared_sum) return add_to_shared_sum(std::move(write));
  if (write.combine != Combine::Assign && !write.is_atomic) {
    const int outside = std::exchange(pinned_suite_, out_.current_suite());
    const Expr old = variable("old", write.value->type);
    bind(old, widened_load(program_.load(write.tensor, write.index)));
    pinned_suite_ = outside;
    write.value = combined(std::exchange(write.combine, Combine::Assign), old, write.value);
  }
  if (job_->overwrites) {
    for (const Expr& e : write.index) value(e);
    value(write.value);
    value(write.guard);
    barrier();
  }
  this->write(write, {});
  if (job_->is_ordered) barrier();
}

void Emitter::add_to_shared_sum(Write write) {
  const std::vector<OpenAxis> open = axes_;
  const auto rows = axes_.begin() + std::ssize(recurrence_->grid.root.axes) - 1;
  const Exprs place = joined({write.index, bounds_of(job_->nest().kept)});
  if (variables_in(rows->axis->loops, place).empty()) {
    const DType type = write.value->type;
    const Value counts = all_of({open_mask(), condition(write.guard)});
    const Value terms = where(counts, value(write.value), identity(Reduction::Sum, type));
    write.value = variable("terms", type);
    write.guard = boolean(true);
    bind(write.value, out_.folded("tl.sum", out_.broadcast(terms, open_shape()), rows->shape));
    axes_.erase(rows);
  }
  this->write(write, {});
  axes_ = open;
}

Value Emitter::whole_register(TensorId tensor) {
  const Register& form = recurrence_->registers.at(tensor);
  const DType dtype = program_.tensors[tensor].dtype;
  const Value own =
      out_.converted(registers_.at(tensor), fits_int32(dtype) ? DType::Int32 : widened(dtype));
  return out_.broadcast(own, {form.has_rows ? open_shape().rows : 1, form.lanes});
}

Value Emitter::steps_below(const StepLoop& steps, const Value& count, TensorId limit) {
  if (limit < 0) return count;
  const Value is_live = recurrence_->registers.at(limit).has_rows ? open_mask() : Value();
  const Value own = where(is_live, out_.converted(registers_.at(limit), DType::Int64), value(0));
  const Value most = out_.folded("tl.max", own, own.shape);
  if (steps.count == kEndless) return most;
  const Value least = library("tl.minimum", {out_.converted(count, DType::Int64), most});
  if (count.type == DType::Int64) return least;
  return out_.converted(library("tl.maximum", {least, out_.converted(value(0), DType::Int64)}),
                        count.type);
}

Values Emitter::take_step(const StepLoop& steps, const Value& step, int outside,
                          const std::function<void()>& before_carrying) {
  const Facts around = facts_;
  enter({steps.loop});
  bind(steps.loop.variable, step);
  Values states;
  for (const Carry& carry : steps.carries) {
    const Value start = whole_register(carry.initial);
    states.push_back(carried("state", start, start.shape, outside));
    registers_[carry.previous] = states.back();
  }
  emit(steps.body);
  // Each new value is on a line of its own, before any variable changes.
  Values nexts;
  for (const Carry& carry : steps.carries) {
    const Value next = whole_register(carry.next);
    const bool is_state = contains(states, next.id, &Value::id);
    nexts.push_back(out_.named(is_state ? out_.call("{}", {next}, next.type) : next, "next"));
  }
  if (before_carrying) before_carrying();
  for (std::size_t k = 0; k < states.size(); ++k)
    out_.statement(out_.current_suite(), "{} = {}", {states[k], nexts[k]});
  facts_ = around;
  return states;
}

void Emitter::emit(const StepLoop& steps) {
  const int suite = out_.current_suite();
  const DType type = bounds_.is_small(steps.loop.end) ? DType::Int32 : DType::Int64;
  const Value count = out_.named(out_.converted(out_.typed(value(steps.count)), type), "count");
  const Value first = out_.named(steps_below(steps, count, steps.limit), "count");
  Values states;
  if (steps.next_limit < 0) {
    repeat(first, false, [&](Value step) {
      if (steps.reversed)
        step = out_.binary("-", out_.binary("-", first, value(1), type), step, type);
      states = take_step(steps, out_.named(step, "t"), suite);
    });
  } else {
    out_.open(suite);
    const Value step = carried("step", out_.converted(value(0), type), {}, suite);
    const Value stop = carried("stop", first, {}, suite);
    states = take_step(steps, step, suite, [&] {
      out_.statement(out_.current_suite(), "{} = {}",
                     {stop, steps_below(steps, count, steps.next_limit)});
    });
    out_.statement(out_.current_suite(), "{} += 1", {step});
    out_.close("while {} < {}:", {step, stop});
  }
  for (std::size_t k = 0; k < states.size(); ++k)
    registers_[steps.carries[k].last] = out_.after_loop(states[k], suite);
}

}  // namespace opwright::gpu
