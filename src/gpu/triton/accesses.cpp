#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "gpu/triton/emitter.h"

namespace opwright::gpu {
namespace {

/// One term of an offset: `index` steps of `stride` elements.
struct Stepping {
  Expr index;
  Expr stride;
};

}  // namespace

bool Emitter::align(const Expr& size) {
  if (const auto known = aligned_.find(size); known != aligned_.end()) return known->second;
  if (const auto count = as_integer(size)) return *count % vector_ == 0;
  // A count of parts would only make more size classes.
  if (has_floats(size)) return false;
  int factor = vector_;
  while (factor >= 4 && !context_.holds(eq(size % factor, 0))) factor /= 2;
  if (factor >= 4) {
    const Value given = value(size);
    const Value vectors = out_.binary("//", given, value(factor), given.type);
    values_[size] = out_.named(out_.binary("*", vectors, value(factor), given.type), "aligned");
  }
  return aligned_[size] = factor >= 4;
}

bool Emitter::is_dense(const Tensor& tensor, const Exprs& index) const {
  const auto is_long = [&](int axis) { return tensor.shape[axis] != 1; };
  const auto last = std::ranges::find_if(std::views::reverse(tensor.layout), is_long);
  return last != tensor.layout.rend() && uses_any(index[*last], dense_);
}

Value Emitter::address(TensorId id, Exprs index) {
  const TensorId home = recurrence_ != nullptr ? recurrence_->home_of(id) : id;
  const Tensor& tensor = program_.tensors[home];
  if (index.size() < tensor.shape.size()) index.insert(index.begin(), recurrence_->program);
  const Exprs strides = strides_of(tensor);
  std::vector<Stepping> steps;
  bool needs_aligning = is_dense(tensor, index);
  for (auto last = std::ssize(tensor.layout) - 1; last >= 0; --last) {
    const int axis = tensor.layout[last];
    Stepping& step = steps.emplace_back(Stepping{index[axis], strides[axis]});
    if (step.stride != 1 && needs_aligning) needs_aligning = !align(step.stride);
    // Loops that are flattened just as the tensor's axes are need not be taken apart again.
    for (const OpenAxis& open : axes_) {
      const Loops& loops = open.axis->loops;
      auto loop = std::ranges::find(loops, index[axis], &Loop::variable);
      if (loop == loops.end() || !open.position) continue;
      const auto end = loop + 1;
      while (last > 0 && loop != loops.begin() && tensor.shape[tensor.layout[last]] == loop->end &&
             index[tensor.layout[last - 1]] == loop[-1].variable) {
        --last;
        --loop;
      }
      if (loop + 1 == end) break;
      step.index = open.position;
      for (auto inner = loops.end(); inner-- != end;) step.index = step.index / inner->end;
      if (loop != loops.begin()) step.index = step.index % iterations_of({loop, end});
    }
  }

  // Under its mask an offset is in range, so it may wrap on the way there.
  Expr elements = number(DType::Float64, 1);
  for (const int axis : tensor.layout)
    elements = elements * cast(DType::Float64, tensor.shape[axis]);
  const DType type =
      context_.holds(lt(elements, number(DType::Float64, 0x1p31))) ? DType::Int32 : DType::Int64;
  Values terms;
  for (const auto& [own, stride] : std::views::reverse(steps)) {
    if (own == 0) continue;
    if (stride == 1 || own == 1 || (as_integer(own) && as_integer(stride))) {
      terms.push_back(out_.converted(value(own * stride), type));
    } else {
      const Value count = out_.converted(value(own), type);
      terms.push_back(out_.binary("*", count, out_.converted(value(stride), type), type));
    }
  }
  std::ranges::stable_sort(terms, {}, [&](const Value& term) {
    return std::tuple(out_.is_literal(term), out_.depth_of(term), term.shape.lanes,
                      term.shape.rows);
  });
  Value base = out_.parameter(parameters_.of_tensor(home), tensor.dtype);
  if (is_mutable(id)) base = out_.pinned(base, pinned_suite_);
  if (terms.empty()) return base;
  Value offset = terms[0];
  for (const Value& term : std::span(terms).subspan(1))
    offset = out_.binary("+", offset, term, type);
  return out_.binary("+", base, offset, tensor.dtype);
}

Value Emitter::access_mask(TensorId tensor, const Exprs& index) {
  Values tests = {mask_of(index)};
  for (std::size_t axis = 0; axis < index.size(); ++axis)
    tests.push_back(within(index[axis], program_.tensors[tensor].shape[axis]));
  return all_of(tests);
}

Value Emitter::load(const Expr& e, const Value& also) {
  const Value place = address(e->tensor, e->args);
  const Value mask = all_of({access_mask(e->tensor, e->args), also});
  if (!mask) return out_.named(out_.call("tl.load({})", {place}, place.type), "x");
  return out_.named(out_.call("tl.load({}, mask={}, other=0)",
                              {out_.broadcast(place, place.shape | mask.shape), mask}, place.type),
                    "x");
}

Value Emitter::widened_load(const Expr& e, const Value& also) {
  const Value stored = load(e, also);
  return out_.converted(stored, fits_int32(stored.type) ? DType::Int32 : e->type);
}

/// Triton's `atomic_max` on floats compares their bits as integers. A NaN then wins if its sign is
/// clear, and in `atomic_min` if it is set.
Value Emitter::with_winning_nan(const Value& value, Combine combine) {
  if (!is_float(value.type) || combine < Combine::Max) return value;
  const bool is_single = value.type == DType::Float32;
  const std::int64_t greatest = is_single ? INT32_MAX : INT64_MAX;
  const Value nan = out_.constant(fmt::format("tl.full((), {}, tl.int{}).to({}, bitcast=True)",
                                              combine == Combine::Max ? greatest : -1,
                                              is_single ? 32 : 64, triton_name(value.type)),
                                  value.type);
  const Value own = out_.typed(value);
  return where(compared("==", own, own), own, nan);
}

void Emitter::write(const Write& write, const Value& also) {
  const DType dtype = program_.tensors[write.tensor].dtype;
  const bool is_store = write.combine == Combine::Assign;
  Value stored = value(write.value);
  Values tests = {open_mask(), access_mask(write.tensor, write.index), condition(write.guard),
                  also};
  stored = with_winning_nan(stored, is_store ? write.precedes : write.combine);
  if (write.combine >= Combine::Max && bytes_of(stored.type) > bytes_of(dtype)) {
    // The identity of a total without terms must not wrap.
    tests.push_back(compared("!=", stored, identity(reduction_of(write.combine), stored.type)));
  }
  stored = out_.converted(out_.typed(stored), dtype);
  Value mask = all_of(tests);
  const Value place = address(write.tensor, write.index);
  const Shape shape = open_shape() | place.shape | stored.shape | mask.shape;
  Values operands = {out_.broadcast(place, shape),
                     is_store ? stored : out_.broadcast(stored, shape)};
  if (mask) operands.push_back(is_store ? mask : out_.broadcast(mask, shape));
  constexpr std::array kFunctions = {"store", "atomic_add", "atomic_max", "atomic_min"};
  out_.statement(
      out_.current_suite(),
      fmt::format("tl.{}({{}}, {{}}{}{})", kFunctions.at(static_cast<int>(write.combine)),
                  mask ? ", mask={}" : "", is_store ? "" : ", sem=\"relaxed\""),
      operands);
}

}  // namespace opwright::gpu
