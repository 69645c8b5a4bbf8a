#include "elaborate/gradient_rule.h"

#include <fmt/core.h>

#include "elaborate/operands.h"

namespace opwright::elaboration {
namespace {

/// A value that crosses the call's boundary, in a tensor with a leading axis for each open loop.
struct Crossing {
  TensorId tensor;
  Field field;
};

/// Where the tensor is wider than the loops and the field reach, or the call is not made, it is
/// zero.
Crossing held(Context& context, Field field, const std::string& name) {
  Expr reached = context.path();
  for (const Loop& loop : context.loops) {
    if (!context.sizes.knows(loop.extent())) reached = reached & lt(loop.variable, loop.end);
  }
  for (std::size_t k = 0; k < field.shape.size(); ++k) {
    if (!context.sizes.knows(field.shape[k])) reached = reached & lt(axis(k), field.shape[k]);
  }
  Expr& element = field.element.expr;
  element = select(reached, element, number(element->type, 0));
  const TensorId tensor = materialise(context, field, element->type, name);
  element = load_in_iteration(context, tensor, axes(field.shape.size()));
  field.element.computed = true;
  return {tensor, field};
}

/// A Python float, such as a run-time scalar, is no tensor and has no gradient.
bool is_float_tensor(const Value& value) {
  if (const Number* scalar = value.as<Number>())
    return is_float(scalar->type.dtype) && !scalar->type.weak;
  return value.array() != nullptr && is_float(value.array()->type().dtype);
}

/// Puts a copy in the place of each float tensor in `value`.
Value marked(Context& context, const Value& value, const std::string& name,
             std::vector<Crossing>& crossings) {
  const auto nested = context.descend();
  if (const Sequence* sequence = value.sequence()) {
    Values items;
    for (const Value& item : sequence->items)
      items.push_back(marked(context, item, name, crossings));
    return context.sequence(std::move(items), sequence->is_list);
  }
  if (!is_float_tensor(value)) return value;
  crossings.push_back(held(context, field_of(context, value, name), name));
  const Field& field = crossings.back().field;
  return value.is<Number>() ? Value{field.element} : Value{new_array(context, field)};
}

void flatten_into(Context& context, const Value& value, Values& leaves) {
  const auto nested = context.descend();
  if (value.sequence() == nullptr) return leaves.push_back(value);
  for (const Value& item : value.sequence()->items) flatten_into(context, item, leaves);
}

Field zeros_like(Field field) {
  field.element.expr = number(field.element.expr->type, 0);
  return field;
}

}  // namespace

Value with_gradient_rule(Context& context, const std::string& op, const Values& arguments,
                         const std::function<Value(Values)>& forward,
                         const std::function<Value(Values)>& backward) {
  std::vector<Crossing> inputs;
  std::vector<Crossing> outputs;
  Values given =
      marked(context, context.tuple(arguments), op + ".argument", inputs).sequence()->items;
  for (const Value& argument : given) {
    if (argument.array() != nullptr && is_float_tensor(argument))
      argument.array()->buffer->read_only = "it is an input of an op with a gradient of its own";
  }
  const Value result = marked(context, forward(given), op + ".result", outputs);
  if (inputs.empty() || outputs.empty()) return result;

  GradientRule rule{.span = context.span()};
  for (const Crossing& output : outputs) {
    const Crossing cotangent = held(context, zeros_like(output.field), op + ".cotangent");
    rule.results.push_back(output.tensor);
    rule.cotangents.push_back(cotangent.tensor);
    given.push_back({new_array(context, cotangent.field)});
  }
  Values gradients;
  flatten_into(context, backward(given), gradients);
  if (gradients.size() != inputs.size()) {
    context.fail(ErrorKind::Type,
                 fmt::format("the gradient of `{}` must return one value for each float tensor "
                             "that the op is given, which makes {}, but it returns {}",
                             op, inputs.size(), gradients.size()));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Field field = zeros_like(inputs[i].field);
    if (!gradients[i].is<None>()) {
      const Field gradient = field_of(context, gradients[i], "a gradient of " + quoted(op));
      field.element =
          converted(broadcast_element(context, gradient, field.shape), field.element.type);
    }
    rule.arguments.push_back(inputs[i].tensor);
    rule.gradients.push_back(held(context, field, op + ".gradient").tensor);
  }
  context.program.gradient_rules.push_back(std::move(rule));
  return result;
}

}  // namespace opwright::elaboration
