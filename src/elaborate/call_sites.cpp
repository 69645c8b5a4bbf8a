#include "elaborate/call_sites.h"

#include <algorithm>

#include "elaborate/identity.h"
#include "elaborate/interface.h"
#include "elaborate/operands.h"
#include "ir/sites.h"

namespace opwright::elaboration {
namespace {

ParameterKind kind_for(const Value& value) {
  if (const Number* scalar = value.as<Number>(); scalar != nullptr && scalar->type.weak) {
    if (scalar->type.dtype == DType::Bool) return ParameterKind::Attribute;
    return is_float(scalar->type.dtype) ? ParameterKind::Float : ParameterKind::Int;
  }
  const Sequence* items = value.sequence();
  if (items != nullptr && !items->items.empty() && items->items[0].is<View>())
    return ParameterKind::TensorList;
  return value.is_numeric() ? ParameterKind::Tensor : ParameterKind::Attribute;
}

class Boundary {
 public:
  Boundary(Context& context, const std::string& op) : context_(context), op_(op) {}

  Extern call;

  /// Gives the operand's position.
  TensorId add_operand(const Field& field) {
    call.operands.push_back(store(field, field.element.type.dtype, ".argument"));
    return static_cast<TensorId>(call.operands.size()) - 1;
  }

  /// It settles the kind of a parameter that has no annotation.
  Binding bind(Parameter& parameter, const Value& value) {
    if (parameter.kind == ParameterKind::Any) parameter.kind = kind_for(value);
    const std::string what =
        quoted(parameter.name) + " of " + quoted(op_) + ", which is overridden,";
    if (parameter.kind == ParameterKind::Attribute || value.is<None>())
      return attribute_from(context_, value, what);
    const auto take = [&](const Value& item) {
      return add_operand(field_of(context_, item, what));
    };
    if (value.sequence() == nullptr) return Binding(std::in_place_type<TensorId>, take(value));
    return mapped(value.sequence()->items, [&](const Value& item) { return take(item); });
  }

  Value result(const Value& value) {
    Field field = field_of(context_, value, "what the overridden " + quoted(op_) + " returns");
    const DType type = field.element.expr->type;
    call.fallbacks.push_back(store(field, type, ".fallback"));
    const Exprs shape = context_.program.tensors[call.fallbacks.back()].shape;
    call.results.push_back(context_.program.declare(op_ + ".result", type, shape));
    field.element.expr = load_in_iteration(context_, call.results.back(), axes(field.shape.size()));
    field.element.computed = true;
    return value.is<Number>() ? Value{field.element} : Value{new_array(context_, field)};
  }

 private:
  TensorId store(const Field& field, DType dtype, const char* suffix) {
    const Storage storage = storage_for(context_, field, context_.loops, context_.conditions);
    if (!tensors_read(storage.shape).empty()) {
      context_.refuse(quoted(op_) +
                      " is overridden, and a call of it cannot be taken over where sizes, or the "
                      "bounds of the loops around it, depend on data or on another loop");
    }
    return materialise(context_, field, dtype, op_ + suffix);
  }

  Context& context_;
  const std::string& op_;
};

}  // namespace

bool is_overridden(Evaluator& evaluator, const Function& function) {
  const Sites* sites = evaluator.context.program.sites.get();
  return function.is_op && sites != nullptr && !sites->interest.ops.empty() &&
         std::ranges::binary_search(sites->interest.ops, identity_of(evaluator, function));
}

Value with_call_site(Evaluator& evaluator, const Function& op, const Values& values,
                     const std::function<Value()>& body) {
  Context& context = evaluator.context;
  Boundary boundary(context, op.tree->text);
  const auto callee = std::make_shared<OverriddenOp>();
  callee->name = op.tree->text;
  callee->identity = identity_of(evaluator, op);
  callee->signature = signature_of(evaluator, op);
  for (std::size_t i = 0; i < values.size(); ++i)
    callee->bindings.push_back(boundary.bind(callee->signature.parameters[i], values[i]));
  boundary.add_operand({{}, {context.path(), {DType::Bool}}});
  Extern& call = boundary.call;
  call.callee = callee;
  call.span = context.span();

  Value returned = body();
  if (const Sequence* sequence = returned.sequence()) {
    Values items;
    for (const Value& item : sequence->items) items.push_back(boundary.result(item));
    returned = context.sequence(std::move(items), sequence->is_list);
  } else {
    returned = boundary.result(returned);
  }
  if (!call.results.empty()) context.append(Stage(std::move(call)));
  return returned;
}

}  // namespace opwright::elaboration
