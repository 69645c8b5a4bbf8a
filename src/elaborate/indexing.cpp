#include "elaborate/indexing.h"

#include "elaborate/operands.h"
#include "elaborate/operators.h"

namespace opwright::elaboration {
namespace {

IndexItem item_of(Context& context, const Value& value, const std::string& name) {
  if (const Slice* slice = value.as<Slice>()) return *slice;
  if (value.is<None>()) return NewAxis();
  if (value.is<Ellipsis>()) return OtherAxes();
  const std::string what = "an index into " + quoted(name);
  if (value.sequence() != nullptr && !value.sequence()->is_list)
    context.mismatch(what,
                     "an integer (`grid` gives tuples: unpack them, as in `x[*index, k]`, or use "
                     "`range` for one axis)",
                     value);
  if (!value.is_numeric())
    context.mismatch(what, "an integer, a slice, None, `...` or an array", value);
  Field field = field_of(context, value, what);
  if (field.shape.empty()) return field.element;
  return field;
}

std::vector<IndexItem> items_of(Context& context, const Value& index, const std::string& name) {
  const Sequence* tuple = index.sequence();
  if (tuple == nullptr || tuple->is_list) return {item_of(context, index, name)};
  return mapped(tuple->items, [&](const Value& item) { return item_of(context, item, name); });
}

bool is_bool(const Value& value) {
  const Number* scalar = value.as<Number>();
  return value.is_numeric() &&
         (scalar != nullptr ? scalar->type : value.array()->type()).dtype == DType::Bool;
}

}  // namespace

Value index_array(Context& context, const View& array, const Value& index,
                  const std::string& name) {
  const std::vector<IndexItem> items = items_of(context, index, name);
  const View part = subscript(context, array, items, name);
  if (count_of<Field>(items) > 0) return {new_array(context, read_array(context, part))};
  // NumPy copies for an index that is an array of rank 0, and PyTorch does not.
  const auto is_array = [](const Value& item) { return item.updated_array() != nullptr; };
  if (part.rank() > 0 && array.buffer->read_only.empty() &&
      std::ranges::any_of(index.sequence() != nullptr ? index.sequence()->items : Values{index},
                          is_array))
    return {chosen_copy(context, read_array(context, part), {part})};
  if (part.rank() > 0 || count_of<OtherAxes>(items) > 0) return {part};
  return {as_operand(read_array(context, part).element)};
}

View place_in(Context& context, const View& array, const Value& index, const std::string& name) {
  const std::vector<IndexItem> items = items_of(context, index, name);
  View place = subscript(context, array, items, name);
  place.is_gathered = count_of<Field>(items) > 0;
  return place;
}

void store_value(Context& context, const View& place, Combine combine, const Value& value) {
  const Field field = field_of(context, value, "what is stored");
  Number element = broadcast_element(context, field, place.shape);
  // NumPy reads all such elements and then stores them, so a repeated index counts once.
  const bool is_unsigned_order = combine >= Combine::Max && place.type().dtype == DType::UInt64;
  if (combine != Combine::Assign && (place.is_gathered || is_unsigned_order)) {
    const Number old = read_array(context, place).element;
    element = combine == Combine::Add ? apply_binary(context, "+", old, element)
                                      : extremum(joining_op(reduction_of(combine)), old, element);
    combine = Combine::Assign;
  }
  store(context, place, combine, element);
}

void update_place(Context& context, const View& place, std::string_view operation,
                  const Value& value) {
  if (place.type().dtype != DType::Bool) {
    if (operation == "+") return store_value(context, place, Combine::Add, value);
    if (operation == "-")
      return store_value(context, place, Combine::Add, term_of(context, "-", value));
  } else if (is_bool(value)) {
    if (operation == "|" || operation == "+")
      return store_value(context, place, Combine::Max, value);
    if (operation == "&" || operation == "*")
      return store_value(context, place, Combine::Min, value);
  }
  store_value(context, place, Combine::Assign,
              binary(context, operation, element_or_view(context, place), value));
}

}  // namespace opwright::elaboration
