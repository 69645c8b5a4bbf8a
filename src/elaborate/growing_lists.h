#pragma once

#include "elaborate/context.h"

namespace opwright::elaboration {

/// A list that is appended to in a loop of run-time length, or under a condition on data, is an
/// array and a count:
///
///     if x[i] > 0: kept.append(x[i])   ->   if x[i] > 0: kept[length] = x[i]; length += 1
///
/// The array's capacity comes from a copy of the loops that only counts. Where the count depends on
/// the list's own items, it is the number of times that the appends can be reached.
struct Growth {
  ArraySite site;
  View length;
  /// The greatest length so far.
  View peak;
  /// Of rank 0. It gets its stage when the whole op has been seen.
  TensorId capacity = -1;
  /// Null unless sizes alone bound the appends.
  Expr bound;
  Span span;
};

/// `[items...]`, which is such a list if the plan says so.
Value new_list(Context& context, Values items);
bool is_growing(const Value& value);
/// Throws Replan if a list of fixed length cannot take this item here, and one that grows could.
void grow_if_needed(Context& context, const Sequence& list, const Value& item);
/// The value, in which each such list has the length that it has now.
Value up_to_date(Context& context, Value value);
/// When the length of such a list within an iterable last changed, by the builder's clock.
std::size_t last_growth(const Value& iterable);
void settle_capacities(Context& context);

}  // namespace opwright::elaboration
