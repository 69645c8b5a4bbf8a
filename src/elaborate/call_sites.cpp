#include "elaborate/call_sites.h"

#include <algorithm>

#include "elaborate/identity.h"
#include "elaborate/interface.h"
#include "elaborate/operands.h"
#include "ir/sites.h"

namespace opwright::elaboration {
namespace {

class Boundary {
 public:
  Boundary(Context& context, const std::string& op) : context_(context), op_(op) {}

  CallSite site;

  /// A copy that nothing reads but the hook.
  TensorId copy(const Field& field) {
    const Storage storage = storage_of(field);
    const TensorId tensor =
        context_.program.declare(op_ + ".argument", field.element.type.dtype, storage.shape);
    context_.add({.result = tensor, .axes = axes(storage.shape.size()), .init = storage.init});
    return tensor;
  }

  Binding bind(const Parameter& parameter, const Value& value) {
    const std::string what =
        quoted(parameter.name) + " of " + quoted(op_) + ", which is overridden,";
    if (parameter.kind == ParameterKind::Attribute || value.is<None>())
      return attribute_from(context_, value, what);
    const auto take = [&](const Value& item) {
      site.arguments.push_back(copy(field_of(context_, item, what)));
      return static_cast<TensorId>(site.arguments.size()) - 1;
    };
    if (value.sequence() == nullptr) return Binding(std::in_place_type<TensorId>, take(value));
    std::vector<TensorId> list;
    for (const Value& item : value.sequence()->items) list.push_back(take(item));
    return list;
  }

  /// The stage is not pointwise, so that a backward pass is given it and does not ask the hook
  /// again.
  Value result(const Value& value) {
    Field field = field_of(context_, value, "what the overridden " + quoted(op_) + " returns");
    Storage storage = storage_of(field);
    const DType type = storage.init->type;
    const Exprs index = axes(storage.shape.size());
    const TensorId tensor = context_.program.declare(op_ + ".result", type, storage.shape);
    context_.add({.result = tensor,
                  .axes = index,
                  .init = number(type, 0),
                  .loops = context_.loops_over(storage.shape),
                  .updates = {{index, storage.init}}});
    site.results.push_back(tensor);
    for (const Expr& own : axes(field.shape.size())) storage.leading.push_back(own);
    field.element.expr = context_.program.load(tensor, storage.leading);
    field.element.computed = true;
    return value.is<Number>() ? Value{field.element} : Value{new_array(context_, field)};
  }

 private:
  Storage storage_of(const Field& field) const {
    Storage storage = storage_for(context_, field, context_.loops, context_.conditions);
    if (!tensors_read(storage.shape).empty()) {
      context_.refuse(quoted(op_) +
                      " is overridden, and a call of it cannot be taken over where sizes, or the "
                      "bounds of the loops around it, depend on data or on another loop");
    }
    return storage;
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
  CallForm form{signature_of(evaluator, op)};
  for (std::size_t i = 0; i < values.size(); ++i)
    form.bindings.push_back(boundary.bind(form.signature.parameters[i], values[i]));
  CallSite& site = boundary.site;
  site.op = identity_of(evaluator, op);
  site.form = std::make_shared<const CallForm>(std::move(form));
  site.reached = boundary.copy({{}, {context.path(), {DType::Bool}}});
  site.span = context.span();

  Value returned = body();
  if (const Sequence* sequence = returned.sequence()) {
    Values items;
    for (const Value& item : sequence->items) items.push_back(boundary.result(item));
    returned = context.sequence(std::move(items), sequence->is_list);
  } else {
    returned = boundary.result(returned);
  }
  if (site.results.empty()) return returned;
  const auto sites = std::make_shared<Sites>(*context.program.sites);
  sites->calls.push_back(std::move(site));
  context.program.sites = sites;
  return returned;
}

}  // namespace opwright::elaboration
