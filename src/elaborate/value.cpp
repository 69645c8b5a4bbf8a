#include "elaborate/value.h"

namespace opwright::elaboration {

Value integer_value(std::int64_t integer) {
  return {python_number(integer)};
}

Value real_value(double real) {
  return {python_number(number(DType::Float64, real))};
}

Value bool_value(const Expr& condition) {
  return {python_number(condition)};
}

Text describe(const Value& value) {
  if (const Number* scalar = value.as<Number>()) {
    const DType dtype = scalar->type.dtype;
    return is_float(dtype) ? "a float" : is_integer(dtype) ? "an int" : "a bool";
  }
  if (const View* view = value.array()) {
    return "an array of " + shown(view->type().dtype) + " with shape " + shown(view->shape);
  }
  if (const Sequence* sequence = value.sequence()) {
    return (sequence->is_list ? "a list of " : "a tuple of ") +
           counted(sequence->items.size(), "item", "items");
  }
  if (value.is_long_list())
    return "a list of " + shown(value.as<View>()->shape[0]) + " numbers that is made at run time";
  if (value.is<None>()) return "None";
  if (value.is<Ellipsis>()) return "`...`";
  if (value.is<Text>()) return "a str";
  if (value.is<DType>()) return "a dtype";
  if (value.is<Slice>()) return "a slice";
  if (value.is<Progression>()) return "a range";
  if (value.is<Iterator*>()) return "an iterator";
  if (value.is<const Function*>() || value.is<Primitive>()) return "a function";
  if (value.is<Namespace>()) return "a module";
  if (value.is<Limits>()) return "the limits of a dtype";
  if (value.is<Annotation>()) return "a type";
  if (value.is<Exception>()) return "an exception";
  return value.is<Table>() ? "bytes" : "no value";
}

}  // namespace opwright::elaboration
