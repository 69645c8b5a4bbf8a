#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "elaborate/evaluator.h"

namespace opwright::elaboration {

struct BuiltinCall;

/// A function of the language that is not written in it.
struct Builtin {
  std::string_view name;
  /// Names between spaces: `x` is required, `x?` may be left out, and `*x` takes the other
  /// positional arguments, as a tuple. Those after it, or after a bare `*`, go by keyword only.
  std::string_view parameters;
  Value (*run)(const BuiltinCall& call);
};

/// A builtin's arguments, one to a parameter. A method's object comes first.
struct BuiltinCall {
  Evaluator& evaluator;
  Context& context;
  std::string_view name;
  std::vector<std::string_view> parameters;
  Values values;

  const Value& operator[](std::size_t i) const { return values[i]; }
  /// Whether it is given, and is not None.
  bool has(std::size_t i) const { return !values[i].is<Absent>() && !values[i].is<None>(); }
  /// "`axis` of `sum`", for errors.
  std::string what(std::size_t i) const;

  View view(std::size_t i) const;
  Field field(std::size_t i) const;
  Number scalar(std::size_t i) const;
  Expr integer(std::size_t i) const;
  DType dtype(std::size_t i, std::optional<DType> otherwise = std::nullopt) const;
  /// A bool that is fixed at compile time, and false unless it is given.
  bool flag(std::size_t i) const;
  const Values& rest(std::size_t i) const { return values[i].sequence()->items; }
};

struct Formal {
  std::string_view name;
  /// Parameter, RestParameter or KeywordParameter.
  syntax::Kind kind;
  bool is_optional = false;
};

/// One value for each formal, by Python's rules. What is left out is Absent.
Values bind_arguments(Context& context, std::string_view function, std::span<const Formal> formals,
                      Arguments arguments);

Value call_primitive(Evaluator& evaluator, const Primitive& primitive, Arguments arguments);
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

/// `ow.op`.
const Builtin& op_decorator();
const Variables& lang_members();
const Variables& math_members();

/// Python's builtins (python_builtins.cpp).
std::span<const Builtin> python_builtins();
/// The functions of `opwright.lang` that map elements, and those of `math` that differ from them
/// (scalar_functions.cpp).
std::span<const Builtin> scalar_functions();
std::span<const Builtin> math_functions();
/// The other functions of `opwright.lang` (array_functions.cpp).
std::span<const Builtin> array_functions();

/// What only the library's own text uses (library_builtins.cpp).
std::span<const Builtin> library_builtins();
/// The methods of a list whose length changes at run time (growing_lists.cpp).
std::span<const Builtin> growing_list_methods();
/// `object.name`, for any object but a module (methods.cpp).
std::optional<Value> attribute_of(Context& context, const Value& object, std::string_view name);
std::vector<std::string_view> array_attributes();
/// Whether arrays have a builtin method that takes these keywords.
bool has_method(std::string_view name, const Arguments& arguments);
/// Calls the method of an array that a function of the same name stands for, with the
/// function's first three arguments.
Value call_method(const BuiltinCall& call);

}  // namespace opwright::elaboration
