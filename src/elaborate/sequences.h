#pragma once

#include <functional>
#include <string>

#include "elaborate/context.h"

namespace opwright::elaboration {

/// `range(start, stop, step)`.
Progression range_of(Context& context, const Expr& start, const Expr& stop, const Expr& step);

/// The length of any iterable but a generator.
Expr length_of(Context& context, const Value& iterable);
/// Its item at a position that is known to be in range.
Value item_at(Context& context, const Value& iterable, const Expr& position);

/// `object[index]`, for what is not an array: Python's rules apply, so any negative index wraps.
Value subscript_sequence(Context& context, const Value& object, const Value& index,
                         const std::string& name);
/// `list[index] = change(list[index])`. Each item's new value uses no other item, so a list can
/// hold accumulators.
void change_item(Context& context, const Value& list, const Value& index, const std::string& name,
                 const std::function<Value(const Value&)>& change);
/// The items of a list whose length or order is about to change.
Values& items_to_change(Context& context, Sequence& list);

}  // namespace opwright::elaboration
