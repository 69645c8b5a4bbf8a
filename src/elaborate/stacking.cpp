#include "elaborate/stacking.h"

#include "analysis/variables.h"

namespace opwright::elaboration {
namespace {

Field stacked_items(Context& context, const Values& items) {
  if (items.empty()) return {{0}, {number(DType::Float64, 0), {DType::Float64}}};
  std::vector<Field> fields;
  for (const Value& item : items) fields.push_back(stacked(context, item));
  const Exprs shape = fields[0].shape;
  DType dtype = DType::Bool;
  for (const Field& field : fields) {
    const Text cause = "the items of an array must have one shape, but they have " + shown(shape) +
                       " and " + shown(field.shape);
    if (field.shape.size() != shape.size()) context.fail(ErrorKind::Value, cause);
    for (std::size_t k = 0; k < shape.size(); ++k) {
      if (shape[k] != field.shape[k])
        context.check(ne(field.shape[k], shape[k]), ErrorKind::Value, cause);
    }
    dtype = promote_as_numpy(dtype, field.element.type.dtype);
  }
  Exprs inner = axes(shape.size() + 1);
  inner.erase(inner.begin());
  Exprs elements;
  for (const Field& field : fields)
    elements.push_back(at_index(converted(field.element, {dtype}).expr, inner));
  return {joined({{std::ssize(items)}, shape}), {picked(elements, axis(0)), {dtype}, true}};
}

}  // namespace

Field stacked(Context& context, const Value& value) {
  const auto nested = context.descend();
  if (const Sequence* sequence = value.sequence()) return stacked_items(context, sequence->items);
  if (const Progression* range = value.as<Progression>())
    return {{range->count}, {range->start + range->step * axis(0), {DType::Int64}, true}};
  if (!value.is<Number>() && !value.is<View>())
    context.mismatch("what becomes an array", "a number, an array, or a list of them", value);
  Field field =
      value.is<View>() ? read_array(context, *value.as<View>()) : Field{{}, *value.as<Number>()};
  const DType dtype = numpy_dtype(field.element.type);
  field.element = is_integer(dtype) ? cast_to(context, field.element, dtype)
                                    : converted(field.element, {dtype});
  return field;
}

}  // namespace opwright::elaboration
