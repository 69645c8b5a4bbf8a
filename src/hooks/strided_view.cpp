#include "hooks/strided_view.h"

#include <algorithm>

#include "analysis/polynomial.h"
#include "ir/evaluate.h"
#include "ir/traverse.h"

namespace opwright {

std::optional<StridedView::AffineForm> StridedView::affine_form_of(Expr e, const Exprs& axes) {
  if (e->reads_memory) return std::nullopt;
  AffineForm form;
  for (const Expr& axis : axes) {
    const std::optional<Affine> affine = as_affine(e, axis);
    if (!affine || uses_any(affine->slope, axes)) return std::nullopt;
    form.slopes.push_back(affine->slope);
    e = affine->offset;
  }
  form.offset = e;
  return form;
}

bool StridedView::add_condition(const Expr& condition, const Exprs& axes) {
  const Op op = condition->op;
  if ((op != Op::Inside && op != Op::Le && op != Op::Lt) || condition[0]->type != DType::Int64)
    return false;
  Exprs margins = {condition[1] - condition[0] - (op == Op::Le ? 0 : 1)};
  if (op == Op::Inside) margins.push_back(condition[0]);
  for (const Expr& margin : margins) {
    const std::optional<AffineForm> form = affine_form_of(margin, axes);
    if (!form) return false;
    margins_.push_back(*form);
  }
  return true;
}

std::optional<StridedView> StridedView::of(const Program& program, TensorId tensor) {
  if (program.compute_of(tensor) == nullptr) return std::nullopt;
  const Compute& stage = *program.compute_of(tensor);
  const Tensor& result = program.tensors[tensor];
  if (!stage.is_pointwise() || !tensors_read(result.shape).empty()) return std::nullopt;
  StridedView view;
  Expr value = stage.init;
  for (; value->op == Op::Select; value = value[1]) {
    for (const Expr& condition : flatten(Op::And, value[0])) {
      if (!view.add_condition(condition, stage.axes)) return std::nullopt;
    }
  }
  if (value->op != Op::Load || program.tensors[value->tensor].dtype != result.dtype)
    return std::nullopt;
  for (const Expr& index : value->args) {
    const std::optional<AffineForm> form = affine_form_of(index, stage.axes);
    if (!form) return std::nullopt;
    view.index_.push_back(*form);
  }
  view.source_ = value->tensor;
  view.shape_ = result.shape;
  return view;
}

std::optional<Array> StridedView::locate(const Array& source, ExprMap<Scalar>& known) const {
  const auto value = [&](const Expr& e) { return evaluate(e, known).integer; };
  Array view{source.data, source.dtype, {}, std::vector<std::int64_t>(shape_.size()), source.owner};
  for (const Expr& size : shape_) view.shape.push_back(std::max<std::int64_t>(value(size), 0));
  if (contains(view.shape, 0)) return view;

  // Whether a form stays within [0, limit], by arithmetic that may not overflow.
  const auto stays_within = [&](const AffineForm& form, std::int64_t limit) {
    std::int64_t low = value(form.offset);
    std::int64_t high = low;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      std::int64_t reach = 0;
      if (__builtin_mul_overflow(value(form.slopes[axis]), view.shape[axis] - 1, &reach))
        return false;
      std::int64_t& end = reach < 0 ? low : high;
      if (__builtin_add_overflow(end, reach, &end)) return false;
    }
    return low >= 0 && high <= limit;
  };
  for (const AffineForm& margin : margins_) {
    if (!stays_within(margin, INT64_MAX)) return std::nullopt;
  }
  for (std::size_t i = 0; i < index_.size(); ++i) {
    const AffineForm& form = index_[i];
    if (!stays_within(form, source.shape[i] - 1)) return std::nullopt;
    if (source.shape[i] == 1) continue;
    view.data = static_cast<std::byte*>(view.data) + (value(form.offset) * source.strides[i]);
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      if (view.shape[axis] > 1) view.strides[axis] += value(form.slopes[axis]) * source.strides[i];
    }
  }
  return view;
}

}  // namespace opwright
