#include "gpu/triton/emitter.h"

#include <algorithm>

namespace opwright::gpu {
namespace {

bool has_dimension(const Scope& scope, Dimension dimension) {
  return contains(scope.axes, dimension, &Axis::dimension) ||
         std::ranges::any_of(scope.children,
                             [&](const Scope& child) { return has_dimension(child, dimension); });
}

bool has_dimension(const Recurrence& recurrence, Dimension dimension) {
  bool found = has_dimension(recurrence.grid.root, dimension);
  for_each_job(recurrence.phases,
               [&](const Job& job) { found |= has_dimension(job.group.root, dimension); });
  return found;
}

}  // namespace

Emitter::Emitter(const Context& context, Parameters& parameters, const Group& group,
                 bool has_two_axes)
    : context_(context),
      program_(context.program),
      parameters_(parameters),
      group_(&group),
      out_(has_two_axes),
      bounds_(context),
      facts_(context.program) {
  facts_.distrust_arithmetic();
}

Emitter::Emitter(const Context& context, Parameters& parameters, const Group& group)
    : Emitter(context, parameters, group,
              has_dimension(group.root, Dimension::Rows) &&
                  has_dimension(group.root, Dimension::Lanes)) {}

Emitter::Emitter(const Context& context, Parameters& parameters, const Recurrence& recurrence)
    : Emitter(context, parameters, recurrence.grid,
              has_dimension(recurrence, Dimension::Rows) &&
                  has_dimension(recurrence, Dimension::Lanes)) {
  recurrence_ = &recurrence;
}

void Emitter::align_accesses() {
  dense_ = walkers_in(group_->root, &Axis::is_dense);
  if (recurrence_ != nullptr) append(dense_, walkers_in(recurrence_->grid.root, &Axis::is_dense));
  std::vector<const Tensor*> tensors;
  for (const Nest& nest : group_->nests) {
    for (const Expr& access : accesses_of(program_, nest)) {
      const Tensor& tensor = program_.tensors[access->tensor];
      if (is_register(access->tensor) || !is_dense(tensor, access->args)) continue;
      tensors.push_back(&tensor);
      if (bytes_of(tensor.dtype) <= 2) vector_ = 8;
    }
  }
  for (const Tensor* tensor : tensors) align(tensor->shape[tensor->layout.back()]);
}

Function::Text Emitter::emit(const std::string& program) {
  align_accesses();
  Expr number = counter(out_.constant(program, DType::Int32), programs_of(*group_));
  if (recurrence_ != nullptr) {
    enter({{recurrence_->program, 0, programs_of(*group_)}});
    bind(recurrence_->program, value(number));
  }
  if (group_->parts) {
    Expr blocks = 1;
    for (const Axis& axis : group_->root.axes) blocks = blocks * blocks_of(axis);
    enter({{part_variable(), 0, group_->parts}});
    bind(part_variable(), out_.named(value(number / blocks), "part"));
    number = counter(value(number % blocks), blocks);
  }
  const Exprs blocks = blocks_at(number, group_->root.axes);
  for (std::size_t k = 0; k < blocks.size(); ++k)
    open_block(group_->root.axes[k], blocks[k], group_->root.axes[k].dimension);
  for (const Scope& child : group_->root.children) {
    is_spread_ = child.is_spread;
    emit(child);
  }
  if (recurrence_ != nullptr) emit(recurrence_->phases);
  return out_.text();
}

void Emitter::emit(const Scope& scope) {
  if (scope.nest >= 0) {
    const Nest& nest = group_->nests[scope.nest];
    return nest.reduced.empty() ? finish(nest) : add_terms(scope.nest);
  }
  std::vector<int> starting = nests_in(scope);
  std::erase_if(starting, [&](int nest) {
    return summing_.contains(nest) ||
           !contains(variables_of(group_->nests[nest].reduced), scope.loops[0].variable);
  });
  if (!starting.empty() && group_->nests[starting[0]].product) {
    const Nest& nest = group_->nests[starting[0]];
    bind(nest.accumulations[0].total, product(scope, nest));
    return finish(nest);
  }
  for (const int nest : starting) summing_[nest] = {out_.current_suite(), axes_.size()};
  in_loops(scope, [&](const Expr&) {
    for (const Scope& child : scope.children) emit(child);
  });
  for (const int index : starting) {
    const Nest& nest = group_->nests[index];
    const Summing& sums = summing_.at(index);
    for (std::size_t k = 0; k < sums.partials.size(); ++k)
      bind(nest.accumulations[k].total,
           total_of(nest.accumulations[k], sums.partials[k], sums.across));
    finish(nest);
  }
}

void Emitter::add_terms(int index) {
  const Nest& nest = group_->nests[index];
  Summing& sums = summing_.at(index);
  sums.across = open_shape(sums.axes);
  for (const Accumulation& sum : nest.accumulations) {
    sums.partials.push_back(accumulate(sum, open_mask(sums.axes), sums.across, sums.suite,
                                       sum.reduction == Reduction::Sum &&
                                           sum.value->type == DType::Float32 &&
                                           is_long(sums.axes, nest)));
  }
}

/// Whether one lane may take more terms than a float32 total should.
bool Emitter::is_long(std::size_t first_axis, const Nest& nest) const {
  Expr steps = 1;
  for (const OpenAxis& open : std::span(axes_).subspan(first_axis))
    steps = steps * blocks_of(*open.axis);
  return !context_.holds(le(steps, (nest.parts ? nest.parts : 1) * context_.grains.longest_run));
}

void Emitter::finish(const Nest& nest) {
  if (job_ != nullptr) {
    for (const Write& each : nest.writes) write_in_step(each);
    return;
  }
  const bool is_repeated = group_->parts && !is_spread_;
  const Value is_writer = is_repeated ? value(eq(part_variable(), 0)) : Value();
  for (const Write& each : nest.writes) {
    if (each.reaches_memory) write(each, is_writer);
  }
  for (const Write& each : nest.writes) {
    if (each.combine != Combine::Assign || !is_true(each.guard)) continue;
    values_[program_.load(each.tensor, each.index)] =
        value(narrow(program_.tensors[each.tensor].dtype, each.value));
  }
}

}  // namespace opwright::gpu
