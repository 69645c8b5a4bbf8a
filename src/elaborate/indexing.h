#pragma once

#include <string>

#include "elaborate/context.h"

namespace opwright::elaboration {

/// `array[index]`: an element, a view, or a copy where the index holds an array.
Value index_array(Context& context, const View& array, const Value& index, const std::string& name);

/// The part of `array` that `array[index] = ...` stores to.
View place_in(Context& context, const View& array, const Value& index, const std::string& name);

/// `array[mask] = value`, where the value is the same for each element that the mask picks, and so
/// no size comes from data. False if it is not that (masks.cpp).
bool store_under_mask(Context& context, const View& array, const Value& index, const Value& value,
                      const std::string& name);
/// `place (combine)= value`, where the value broadcasts.
void store_value(Context& context, const View& place, Combine combine, const Value& value);

/// `place += value` and its like, for the operator without its `=`.
void update_place(Context& context, const View& place, std::string_view operation,
                  const Value& value);

}  // namespace opwright::elaboration
