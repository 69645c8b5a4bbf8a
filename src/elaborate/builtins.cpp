#include "elaborate/builtins.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "elaborate/operands.h"

namespace opwright::elaboration {
namespace {

using syntax::Kind;

std::vector<Formal> formals_of(std::string_view parameters) {
  std::vector<Formal> formals;
  Kind kind = Kind::Parameter;
  while (!parameters.empty()) {
    std::string_view name = parameters.substr(0, parameters.find(' '));
    parameters.remove_prefix(std::min(name.size() + 1, parameters.size()));
    const bool is_rest = name.starts_with('*');
    const bool is_optional = name.ends_with('?');
    name = name.substr(is_rest ? 1 : 0, name.size() - (is_optional ? 1 : 0));
    if (!name.empty()) formals.push_back({name, is_rest ? Kind::RestParameter : kind, is_optional});
    if (is_rest) kind = Kind::KeywordParameter;
  }
  return formals;
}

void add_members(Variables& members, std::span<const Builtin> table) {
  for (const Builtin& builtin : table) members[std::string(builtin.name)] = {Primitive{&builtin}};
}

Variables make_lang_members() {
  Variables members = {{"inf", real_value(INFINITY)},
                       {"nan", real_value(NAN)},
                       {"Tensor", {Annotation{{"Tensor"}}}},
                       {"DType", {Annotation{{"DType"}}}},
                       {"Axes", {Annotation{{"None", "int", "tuple"}}}},
                       {"bool_", {DType::Bool}}};
  for (auto code = static_cast<int>(DType::Int8); code <= static_cast<int>(DType::Float64);
       ++code) {
    const auto dtype = static_cast<DType>(code);
    members[std::string(name_of(dtype))] = {dtype};
  }
  add_members(members, scalar_functions());
  add_members(members, array_functions());
  return members;
}

Variables make_math_members() {
  Variables members = {{"pi", real_value(std::numbers::pi)},
                       {"tau", real_value(2 * std::numbers::pi)},
                       {"e", real_value(std::numbers::e)}};
  for (const char* name : {"inf", "nan", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "erf",
                           "sin", "cos", "lgamma", "isnan", "isinf", "isfinite", "prod"}) {
    members[name] = lang_members().at(name);
  }
  add_members(members, math_functions());
  return members;
}

}  // namespace

std::string BuiltinCall::what(std::size_t i) const {
  return fmt::format("`{}` of `{}`", parameters[i], name);
}

View BuiltinCall::view(std::size_t i) const {
  return view_of(context, values[i], what(i));
}

Field BuiltinCall::field(std::size_t i) const {
  return field_of(context, values[i], what(i));
}

Number BuiltinCall::scalar(std::size_t i) const {
  return number_of(context, values[i], what(i));
}

Expr BuiltinCall::integer(std::size_t i) const {
  return integer_of(context, values[i], what(i));
}

DType BuiltinCall::dtype(std::size_t i, std::optional<DType> otherwise) const {
  return !has(i) && otherwise ? *otherwise : dtype_of(context, values[i], what(i));
}

bool BuiltinCall::flag(std::size_t i) const {
  return has(i) && fixed(context, truth(context, values[i]), what(i)) != 0;
}

Values bind_arguments(Context& context, std::string_view function, std::span<const Formal> formals,
                      Arguments arguments) {
  const auto complain = [&](const std::string& fault) {
    const std::vector names = mapped(formals, &Formal::name);
    const std::string advice =
        names.empty() ? "" : fmt::format("; its parameters are `{}`", fmt::join(names, "`, `"));
    context.fail(ErrorKind::Type, quoted(function) + " " + fault + advice);
  };
  Values& given = arguments.positional;
  Values values(formals.size());
  std::size_t taken = 0;
  for (std::size_t i = 0; i < formals.size(); ++i) {
    if (formals[i].kind == Kind::RestParameter) {
      values[i] = context.tuple(
          {given.begin() + static_cast<std::ptrdiff_t>(std::exchange(taken, given.size())),
           given.end()});
    } else if (formals[i].kind == Kind::Parameter && taken < given.size()) {
      values[i] = std::move(given[taken++]);
    }
  }
  if (taken < given.size()) {
    complain(fmt::format("takes at most {}, but it is given {}",
                         counted(taken, "positional argument", "positional arguments"),
                         given.size()));
  }
  for (auto& [name, value] : arguments.keywords) {
    const auto formal = std::ranges::find(formals, std::string_view(name), &Formal::name);
    if (formal == formals.end() || formal->kind == Kind::RestParameter)
      complain("has no parameter " + quoted(name));
    Value& place = values[formal - formals.begin()];
    if (!place.is<Absent>()) complain("is given " + quoted(name) + " twice");
    place = std::move(value);
  }
  for (std::size_t i = 0; i < formals.size(); ++i) {
    if (values[i].is<Absent>() && !formals[i].is_optional)
      complain("needs the argument " + quoted(formals[i].name));
  }
  return values;
}

Value call_primitive(Evaluator& evaluator, const Primitive& primitive, Arguments arguments) {
  const Builtin& builtin = *primitive.builtin;
  const std::vector<Formal> formals = formals_of(builtin.parameters);
  const std::size_t implicit = primitive.self != nullptr ? 1 : 0;
  BuiltinCall call{evaluator, evaluator.context, builtin.name};
  call.values = bind_arguments(call.context, builtin.name, std::span(formals).subspan(implicit),
                               std::move(arguments));
  if (primitive.self != nullptr) call.values.insert(call.values.begin(), *primitive.self);
  for (const Formal& formal : formals) call.parameters.push_back(formal.name);
  return builtin.run(call);
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

const Builtin& op_decorator() {
  static constexpr Builtin kDecorator{
      "op", "*functions gradient?", [](const BuiltinCall& call) -> Value {
        call.context.refuse("in an op's text, `ow.op` can be used only as a decorator");
      }};
  return kDecorator;
}

const Variables& lang_members() {
  static const Variables kMembers = make_lang_members();
  return kMembers;
}

const Variables& math_members() {
  static const Variables kMembers = make_math_members();
  return kMembers;
}

}  // namespace opwright::elaboration
