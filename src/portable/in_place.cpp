#include "portable/in_place.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "ir/scan.h"
#include "portable/indexing.h"
#include "portable/stage.h"
#include "transform/materialise.h"

namespace opwright::portable {
namespace {

using enum Primitive;

/// Whether two iterations may assign the same element.
bool may_collide(const Program& program, const Compute& stage) {
  const auto has_all = [&](const Update& update) {
    return variables_in(stage.loops, update.index).size() == stage.loops.size();
  };
  return stage.combine == Combine::Assign &&
         (!std::ranges::all_of(stage.updates, has_all) ||
          determined_variables(Facts(program).within(stage.loops), stage).size() <
              stage.loops.size());
}

/// An update whose operands are written.
struct Part {
  Exprs index;
  Expr guard;
  Field values;
  /// The loops that are left, in their order.
  Exprs variables;
};

/// Writes one part to a tensor.
class Placement {
 public:
  /// With no reduction, it assigns.
  Placement(Nest& nest, const Value& target, const Part& part,
            const std::optional<Reduction>& reduction)
      : nest_(nest), b_(nest.builder()), target_(target), part_(part), reduction_(reduction) {}

  Value result(bool collides) const {
    Access access;
    for (std::int64_t k = 0; k < target_.rank(); ++k) {
      if (!spans(k)) access.indexed.push_back(k);
      (spans(k) ? access.variables : access.indices).push_back(part_.index[k]);
    }
    if (b_.target().is_xla && is_subset(part_.variables, access.variables)) return as_slice(access);
    std::int64_t leading = target_.rank();
    while (leading > 0 && spans(leading - 1) && !uses(part_.guard, part_.index[leading - 1]))
      --leading;
    return as_rows(leading, collides);
  }

 private:
  /// Whether a loop runs over all of this axis, and over no other.
  bool spans(std::int64_t axis) const {
    const Expr& index = part_.index[axis];
    const auto is_user = [&](const Expr& other) { return uses(other, index); };
    return contains(part_.variables, index) && std::ranges::count_if(part_.index, is_user) == 1 &&
           nest_.extents_of({index})[0] == target_.shape[axis];
  }

  Expr is_stored() const {
    Expr all = part_.guard;
    for (std::int64_t k = 0; k < target_.rank(); ++k)
      all = all & nest_.is_inside(part_.index[k], target_.shape[k]);
    return all;
  }

  Value laid_out(const Field& field, const Exprs& variables, const Exprs& shape) const {
    return b_.reshape(nest_.aligned(field, variables), shape);
  }

  Value as_slice(const Access& access) const {
    Values starts = starts_of(nest_, access, target_.shape.size());
    for (const std::int64_t axis : access.indexed)
      starts[axis] = b_.after_reads(starts[axis], target_);
    const Value old = sliced_at(b_, target_, access.indexed, starts);
    Value fresh = laid_out(part_.values, access.variables, old.shape);
    if (reduction_) fresh = b_.accumulate(*reduction_, old, fresh);
    if (const Expr stores = is_stored(); !is_true(stores))
      fresh = b_.select(laid_out(nest_.evaluate(stores), access.variables, old.shape), fresh, old);
    starts.insert(starts.begin(), {target_, fresh});
    return b_.op(DynamicUpdateSlice, starts, target_.dtype, target_.shape);
  }

  /// The `leading` axes count as one. An update that is not stored names the row after the last.
  Value as_rows(std::int64_t leading, bool collides) const {
    const Exprs along(part_.index.begin() + leading, part_.index.end());
    const Exprs entries = without(part_.variables, along);
    const Exprs width = nest_.extents_of(along);
    const Expr count = product_of(nest_.extents_of(entries));
    const Expr total = b_.simplified(product_of(std::span(target_.shape).first(leading)));
    Expr row = 0;
    for (std::int64_t k = 0; k < leading; ++k) row = row * target_.shape[k] + part_.index[k];
    const Expr stores = is_stored();
    Value rows = laid_out(nest_.evaluate(select(stores, row, total)), entries, {count});
    Value values = laid_out(part_.values, joined({entries, along}), joined({{count}, width}));
    if (collides) keep_last(rows, values, total);

    const Value table = b_.reshape(target_, joined({{total}, width}));
    if (b_.target().is_xla) {
      rows = b_.after_reads(rows, target_);
      return b_.reshape(b_.scatter_slices(reduction_, table, b_.reshape(rows, {count, 1}), values,
                                          {0}, other_axes(table)),
                        target_.shape);
    }
    if (collides || !is_true(stores)) make_harmless(rows, values, table);
    return b_.reshape(b_.scatter(reduction_, table, rows, values), target_.shape);
  }

  static Axes other_axes(const Value& value) {
    Axes axes = first_axes(value.shape.size());
    axes.erase(axes.begin());
    return axes;
  }

  Value rows_at(const Value& source, const Value& rows) const {
    if (!b_.target().is_xla) return b_.gather(source, rows, 0);
    Exprs shape = source.shape;
    shape[0] = rows.shape[0];
    return b_.gather_slices(source, b_.reshape(rows, {shape[0], 1}), {0}, other_axes(source),
                            shape);
  }

  /// Hosts assign in any order. After a stable sort, the last of each run is the one to stay.
  void keep_last(Value& rows, Value& values, const Expr& total) const {
    const Value order = b_.argsort(rows, false);
    const Value sorted = rows_at(rows, order);
    const Value next = b_.slice(b_.pad(sorted, -1, {{0, 1}}), 0, 1, rows.shape[0]);
    rows = b_.select(b_.map(Equal, {sorted, next}), b_.splat(total, rows.shape), sorted);
    values = rows_at(values, order);
  }

  /// Only XLA drops an update that is out of range. Elsewhere it adds the identity, or assigns
  /// what another one does, or else what is there.
  void make_harmless(Value& rows, Value& values, const Value& table) const {
    const Value last = b_.splat(table.shape[0] - 1, rows.shape);
    if (!reduction_ && rows.shape[0] != 1) {
      const Value lands = b_.map(LessEqual, {rows, last});
      const Value own = b_.iota(rows.shape[0]);
      const Value any = b_.reduce(Reduction::Max, b_.select(lands, own, b_.like(own, 0)), {0});
      const Value chosen = b_.select(lands, own, b_.broadcast(any, rows.shape, {}));
      rows = rows_at(rows, chosen);
      values = rows_at(values, chosen);
    }
    const Value lands = b_.broadcast(b_.map(LessEqual, {rows, last}), values.shape, {0});
    rows = b_.map(Minimum, {rows, last});
    const Value neutral =
        reduction_
            ? b_.convert(b_.splat(identity_of(*reduction_, widened(table.dtype)), values.shape),
                         table.dtype)
            : rows_at(table, rows);
    values = b_.select(lands, values, neutral);
  }

  Nest& nest_;
  Builder& b_;
  const Value& target_;
  const Part& part_;
  std::optional<Reduction> reduction_;
};

}  // namespace

bool is_partial_update(const Program& program, const Compute& stage) {
  if (program.steps.empty() || start_of(stage) < 0) return false;
  const Tensor& tensor = program.tensors[stage.result];
  // Few of PyTorch's ops take these, and an extreme is taken before it wraps.
  if ((is_unsigned(tensor.dtype) && tensor.dtype != DType::UInt8) || stage.combine >= Combine::Max)
    return false;
  const double elements = constant_iterations(axis_loops(program, stage)).value_or(INFINITY);
  const auto is_small = [&](const Update& update) {
    const auto picks = [&](const Expr& index) {
      return index->reads_memory || uses_any(index, variables_of(program.steps)) ||
             variables_in(stage.loops, {index}).empty();
    };
    const Loops touched = stage.combine == Combine::Assign
                              ? stage.loops
                              : loops_of(stage.loops, variables_in(stage.loops, update.index));
    return std::ranges::any_of(update.index, picks) &&
           constant_iterations(touched).value_or(0) < elements;
  };
  return std::ranges::all_of(stage.updates, is_small) &&
         (stage.updates.size() == 1 || !may_collide(program, stage));
}

Value write_in_place(Emission& emission, Program& program, const Compute& stage,
                     const std::function<Value(const Compute&)>& write_whole) {
  Builder& builder = emission.builder;
  const DType dtype = program.tensors[stage.result].dtype;
  const Exprs shape = Nest(emission, axis_loops(program, stage)).extents_of(stage.axes);
  if (contains(shape, 0)) return builder.like({-1, dtype, shape}, 0);
  const TensorId start = start_of(stage);
  const bool is_alike = start >= 0 && emission.tensors.at(start).shape == shape;
  Value tensor =
      builder.convert(is_alike ? emission.tensors.at(start) : write_start(emission, stage), dtype);
  Nest nest(emission, stage.loops);
  if (contains(nest.extents_of(variables_of(stage.loops)), 0)) return tensor;

  // All that the updates read is read before the first of them is made.
  const bool assigns = stage.combine == Combine::Assign;
  std::vector<Part> parts;
  for (const Update& update : stage.updates) {
    Part& part = parts.emplace_back(Part{update.index, boolean(true)});
    for (Expr& index : part.index) index = nest.simplified(index);
    part.variables = assigns ? variables_of(stage.loops) : nest.variables_in(part.index);
    if (part.variables.size() == stage.loops.size()) {
      part.guard = nest.simplified(update.guard);
      part.values = nest.evaluate(nest.simplified(update.value));
    } else {
      const Compute total =
          reduction_stage(program, "part", nest.extents_of(part.variables), stage.combine,
                          stage.loops, {{part.variables, update.value, update.guard}}, stage.span);
      part.values = {write_whole(total), part.variables};
    }
    part.values.value = builder.convert(part.values.value, dtype);
    for (const Expr& e : joined({part.index, {part.guard}})) nest.evaluate(e);
  }
  const auto reduction = assigns ? std::nullopt : std::optional(reduction_of(stage.combine));
  for (const Part& part : parts)
    tensor = Placement(nest, tensor, part, reduction).result(may_collide(program, stage));
  return tensor;
}

}  // namespace opwright::portable
