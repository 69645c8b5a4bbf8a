#include "elaborate/interface.h"

#include "elaborate/operands.h"
#include "elaborate/operators.h"
#include "syntax/parser.h"

namespace opwright::elaboration {
namespace {

using syntax::Kind;
using syntax::Tree;

Value value_from(Context& context, const Attribute& attribute) {
  const auto nested = context.descend();
  const auto& held = attribute.value;
  if (const auto* flag = std::get_if<bool>(&held)) return bool_value(boolean(*flag));
  if (const auto* integer = std::get_if<std::int64_t>(&held)) return integer_value(*integer);
  if (const auto* real = std::get_if<double>(&held)) return real_value(*real);
  if (const auto* text = std::get_if<std::string>(&held)) return {Text(*text)};
  if (const auto* dtype = std::get_if<DType>(&held)) return {*dtype};
  const auto* attributes = std::get_if<std::vector<Attribute>>(&held);
  if (attributes == nullptr) return {None()};
  Values items;
  for (const Attribute& item : *attributes) items.push_back(value_from(context, item));
  return context.tuple(std::move(items));
}

/// The types that an annotation names, in order. It may be in quotes.
std::vector<std::string> types_in(Evaluator& evaluator, Frame* scope, const Tree& annotation) {
  if (annotation.is(Kind::Absent)) return {};
  Span inside = annotation.span;
  ++inside.begin;
  --inside.end;
  const Tree* code = annotation.is(Kind::String)
                         ? evaluator.context.keep(syntax::parse_expression(inside))
                         : &annotation;
  try {
    const Value value = evaluator.evaluate_in(scope, *code);
    return annotation_of(evaluator.context, value).value_or(Annotation()).types;
  } catch (const Error&) {
    return {};  // It names what is not in the language, such as `NDArray[np.float32]`.
  }
}

ParameterKind kind_of(Evaluator& evaluator, const Function& op, const Tree& parameter,
                      const Value& otherwise) {
  if (parameter.is(Kind::KeywordParameter)) return ParameterKind::Attribute;
  if (parameter.is(Kind::RestParameter))
    evaluator.context.refuse("an op takes no `*` parameter; take a `list[Tensor]`");
  using Types = std::vector<std::string>;
  const Types types = types_in(evaluator, op.scope, parameter[0]);
  if (types == Types{"Tensor"})
    return otherwise.is<None>() ? ParameterKind::OptionalTensor : ParameterKind::Tensor;
  if (types == Types{"None", "Tensor"}) return ParameterKind::OptionalTensor;
  if (types == Types{"list[Tensor]"}) return ParameterKind::TensorList;
  if (types == Types{"int"}) return ParameterKind::Int;
  if (types == Types{"float"}) return ParameterKind::Float;
  return ParameterKind::Any;
}

bool suits(ParameterKind kind, const Value& value) {
  const Number* scalar = value.as<Number>();
  switch (kind) {
    case ParameterKind::Any:
    case ParameterKind::Attribute: return true;
    case ParameterKind::OptionalTensor: return value.is<None>();
    case ParameterKind::Int: return scalar != nullptr && is_integer(scalar->type.dtype);
    case ParameterKind::Float: return scalar != nullptr && scalar->type.dtype != DType::Bool;
    default: return false;
  }
}

TensorId result_from(Context& context, const Value& value) {
  if (value.is<None>())
    context.fail(ErrorKind::Type, "the op returns None; end it with `return` and its result");
  if (value.is_long_list())
    context.mismatch("what an op returns", "an array (write `np.array(items)`)", value);
  if (!value.is_numeric())
    context.mismatch("what an op returns", "an array or a number, or a tuple of them", value);
  const View view = view_of(context, value, "a result");
  const Field field = read_array(context, view);
  const Program& program = context.program;
  const Buffer& buffer = *view.buffer;
  const DType dtype = view.type().dtype;
  const bool is_whole =
      buffer.tensor >= 0 && view.shape == buffer.field.shape && view.index == axes(view.rank());
  if (is_whole && program.stage_of(buffer.tensor) != nullptr && !program.is_result(buffer.tensor) &&
      program.tensors[buffer.tensor].dtype == dtype) {
    return buffer.tensor;
  }
  return materialise(context, field, dtype, "result");
}

}  // namespace

Attribute attribute_from(Context& context, const Value& value, const std::string& what) {
  const auto nested = context.descend();
  if (value.is<None>()) return {};
  if (value.is<Text>()) return {string_of(context, value, what)};
  if (const Number* scalar = value.as<Number>()) {
    const Expr& e = scalar->expr;
    if (scalar->type.dtype == DType::UInt64 && as_integer(e).value_or(0) < 0)
      context.refuse(what + " must fit in an int64");
    if (e->op == Op::Constant && is_float(e->type)) return {e->value.real};
    const std::int64_t integer = fixed(context, e, what);
    return e->type == DType::Bool ? Attribute{integer != 0} : Attribute{integer};
  }
  if (value.is<DType>() || value.is<Primitive>()) return {dtype_of(context, value, what)};
  if (value.sequence() == nullptr)
    context.mismatch(what, "None, a bool, an int, a float, a str, a dtype or a tuple of them",
                     value);
  std::vector<Attribute> items;
  for (const Value& item : value.sequence()->items)
    items.push_back(attribute_from(context, item, what));
  return {std::move(items)};
}

Signature signature_of(Evaluator& evaluator, const Function& op) {
  Context& context = evaluator.context;
  const Tree& tree = *op.tree;
  Signature signature{.name = tree.text, .span = tree.span};
  const std::vector<Tree>& body = tree[1].parts;
  if (!body.empty() && body[0].is(Kind::Evaluate) && body[0][0].is(Kind::String))
    signature.docstring = body[0][0].text;
  for (const Tree& formal : tree[0].parts) {
    const Override<Place> place(context.place, {&formal.span});
    const Value& otherwise = op.defaults[signature.parameters.size()];
    Parameter parameter{formal.text, kind_of(evaluator, op, formal, otherwise)};
    if (!otherwise.is<Absent>()) {
      const std::string what = "the default of " + quoted(formal.text);
      if (!suits(parameter.kind, otherwise))
        context.refuse(what + " is " + describe(otherwise) +
                       ", which its annotation does not allow");
      parameter.default_value = attribute_from(context, otherwise, what);
    }
    signature.parameters.push_back(std::move(parameter));
  }
  return signature;
}

Value argument_of(Context& context, const Binding& binding) {
  if (const auto* tensor = std::get_if<TensorId>(&binding))
    return {view_of_tensor(context, *tensor)};
  if (const auto* symbol = std::get_if<Expr>(&binding)) return {python_number(*symbol)};
  if (const auto* attribute = std::get_if<Attribute>(&binding))
    return value_from(context, *attribute);
  Values tensors;
  for (const TensorId tensor : std::get<std::vector<TensorId>>(binding))
    tensors.push_back({view_of_tensor(context, tensor)});
  return context.list(std::move(tensors));
}

bool add_results(Context& context, const Value& returned) {
  const Sequence* sequence = returned.sequence();
  for (const Value& value : sequence != nullptr ? sequence->items : Values{returned}) {
    const TensorId result = result_from(context, value);
    context.program.results.push_back(result);
  }
  return sequence != nullptr;
}

}  // namespace opwright::elaboration
