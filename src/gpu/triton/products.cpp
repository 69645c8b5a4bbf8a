#include <algorithm>

#include "gpu/triton/emitter.h"

namespace opwright::gpu {
namespace {

/// On NVIDIA's tensor cores, three products of tf32 halves have float32's accuracy. AMD's multiply
/// float32 as it is.
const char* precision_of(const Settings& settings, DType operands) {
  if (operands == DType::Float64) return ", input_precision=\"ieee\", out_dtype=tl.float64";
  if (operands != DType::Float32) return "";
  if (settings.allows_tf32) return ", input_precision=\"tf32\"";
  return settings.is_amd ? ", input_precision=\"ieee\"" : ", input_precision=\"tf32x3\"";
}

const Axis& depth_of(const Scope& scope) {
  return *std::ranges::find(scope.axes, Dimension::Depth, &Axis::dimension);
}

}  // namespace

Value Emitter::product(const Scope& scope, const Nest& nest) {
  const Product& form = *nest.product;  // NOLINT(bugprone-unchecked-optional-access)
  const DType type = nest.accumulations[0].value->type;
  const Axis& depth = depth_of(scope);
  const Shape shape = open_shape();
  const int suite = out_.current_suite();
  Value total;
  in_loops(scope, [&](const Expr& block) {
    const auto side = [&](const Product::Operand& own, Dimension dimension, Shape whole) {
      const Facts outside = facts_;
      open_block(depth, block, dimension);
      const Value made = operand(own, form.dtype, whole);
      axes_.pop_back();
      facts_ = outside;
      return made;
    };
    const Value left = side(form.left, Dimension::Lanes, {shape.rows, depth.block});
    const Value right = side(form.right, Dimension::Rows, {depth.block, shape.lanes});
    total = carried("total", identity(Reduction::Sum, type), shape, suite);
    out_.statement(
        out_.current_suite(),
        std::string("{} = tl.dot({}, {}, {}") + precision_of(context_.settings, left.type) + ")",
        {total, out_.named(left, "left"), out_.named(right, "right"), total});
  });
  total = out_.after_loop(total, suite);
  if (!is_constant(form.outer.value, 1))
    total = out_.binary("*", total, value(form.outer.value), type);
  total = where(condition(form.outer.guard), total, identity(Reduction::Sum, type));
  return form.needs_fallback ? summed_again(scope, nest.accumulations[0], total) : total;
}

/// It is zero in the idle lanes of the depth, which is the last open axis.
Value Emitter::operand(const Product::Operand& side, DType dtype, Shape shape) {
  const Expr& e = side.value;
  const bool is_plain = e->op == Op::Load && !side.guard->reads_memory && !values_.contains(e) &&
                        !is_register(e->tensor);
  const bool is_masked = is_plain && uses_any(e, variables_of(axes_.back().axis->loops));
  const Value counts = all_of({is_masked ? Value() : axes_.back().mask, condition(side.guard)});
  const Value block =
      is_plain ? load(e, counts) : where(counts, value(e), identity(Reduction::Sum, e->type));
  return out_.broadcast(out_.converted(block, dtype), shape);
}

Value Emitter::summed_again(const Scope& scope, const Accumulation& sum, const Value& fast) {
  const Axis& depth = depth_of(scope);
  const Value total = carried("checked", fast, fast.shape, out_.current_suite());
  const Value is_suspect = all_of({compared("!=", total, total), open_mask()});
  const Value any = out_.folded("tl.max", out_.converted(is_suspect, DType::Int32), fast.shape);
  const Value test = compared("!=", any, value(0));
  const int suite = out_.current_suite();
  const ExprMap<Value> outside = values_;
  const ExprMap<bool> aligned = aligned_;
  out_.open(suite, true);
  out_.comment("A zero stood for a skipped term, or factors were regrouped. Sum as written.");
  out_.statement(out_.current_suite(), "{} = {}",
                 {total, out_.broadcast(identity(Reduction::Sum, total.type), total.shape)});
  in_loops(scope, [&](const Expr& block) {
    const int blocks = out_.current_suite();
    Value partial;
    const Expr count = minimum(iterations_of(depth.loops) - block * depth.block, depth.block);
    repeat(value(count), false, [&](const Value& step) {
      open_static(depth, block, counter(step, depth.block), {});
      partial = accumulate(sum, axes_.back().mask, total.shape, blocks, false);
      axes_.pop_back();
    });
    out_.statement(blocks, "{} += {}", {total, out_.after_loop(partial, blocks)});
  });
  out_.close("if {}:", {test});
  values_ = outside;
  aligned_ = aligned;
  return out_.after_loop(total, suite);
}

}  // namespace opwright::gpu
