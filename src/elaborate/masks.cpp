#include <algorithm>

#include "analysis/variables.h"
#include "elaborate/evaluator.h"
#include "elaborate/indexing.h"
#include "elaborate/operands.h"
#include "elaborate/stacking.h"

namespace opwright::elaboration {
namespace {

const View* mask_in(const Value& item) {
  const View* array = item.array();
  return array != nullptr && array->type().dtype == DType::Bool && array->rank() > 0 ? array
                                                                                     : nullptr;
}

std::size_t axes_taken_by(const Value& item) {
  if (const View* mask = mask_in(item)) return mask->rank();
  return item.is<None>() || item.is<Ellipsis>() ? 0 : 1;
}

void check_mask(Context& context, const View& array, std::size_t first, const View& mask,
                const std::string& name) {
  const Text cause = "a mask of shape " + shown(mask.shape) + " does not fit " + quoted(name) +
                     ", of shape " + shown(array.shape) + ", from axis " + std::to_string(first);
  if (first + mask.rank() > array.rank()) context.fail(ErrorKind::Index, cause);
  for (std::size_t k = 0; k < mask.rank(); ++k)
    context.check(ne(mask.shape[k], array.shape[first + k]), ErrorKind::Index, cause);
}

}  // namespace

/// One mask gives the same arrays each time, so that `x[mask]` and `y[mask]` have one size.
Values Evaluator::indices_of(const View& mask) {
  const Exprs key = joined({{read_array(context, mask).element.expr, context.path()},
                            mask.shape,
                            variables_of(context.loops)});
  auto found = std::ranges::find(context.masks, key, &std::pair<Exprs, Value>::first);
  if (found == context.masks.end()) {
    const Value indices = call(imported("numpy", "nonzero"), {{{mask}}});
    found = context.masks.emplace(context.masks.end(), key, indices);
  }
  return found->second.sequence()->items;
}

Value Evaluator::without_masks(const View& array, const Value& index, const std::string& name) {
  const bool is_tuple = index.sequence() != nullptr && !index.sequence()->is_list;
  Values given = is_tuple ? index.sequence()->items : Values{index};
  bool changes = false;
  std::size_t taken = 0;
  for (Value& item : given) {
    if (item.is_long_list() || item.is<Progression>() ||
        (item.sequence() != nullptr && item.sequence()->is_list)) {
      Field field = stacked(context, item);
      if (field.shape == Exprs{0}) field.element = computed_integer(0);
      item = {new_array(context, field)};
      changes = true;
    }
    changes |= mask_in(item) != nullptr;
    taken += axes_taken_by(item);
  }
  if (!changes) return index;
  Values items;
  std::size_t axis = 0;
  for (const Value& item : given) {
    if (const View* mask = mask_in(item)) {
      check_mask(context, array, axis, *mask, name);
      for (const Value& indices : indices_of(*mask)) items.push_back(indices);
    } else {
      items.push_back(item);
    }
    axis +=
        item.is<Ellipsis>() ? array.rank() - std::min(taken, array.rank()) : axes_taken_by(item);
  }
  return context.tuple(std::move(items));
}

bool store_under_mask(Context& context, const View& array, const Value& index, const Value& value,
                      const std::string& name) {
  const View* mask = mask_in(index);
  if (mask == nullptr || !value.is_numeric() ||
      (value.array() != nullptr && value.array()->rank() + mask->rank() > array.rank()))
    return false;
  check_mask(context, array, 0, *mask, name);
  const Number stored =
      broadcast_element(context, field_of(context, value, "what is stored"), array.shape);
  const Expr holds = read_array(context, *mask).element.expr;
  store(context, array, Combine::Assign, choose(holds, stored, read_array(context, array).element));
  return true;
}

}  // namespace opwright::elaboration
