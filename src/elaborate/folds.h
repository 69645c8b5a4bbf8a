#pragma once

#include <optional>
#include <vector>

#include "elaborate/context.h"

namespace opwright::elaboration {

/// A part of what an iterable gives: one item, or a loop with the parts of each iteration.
struct Yield {
  Value value;
  /// What the item is ordered by.
  Value key;
  /// The filters that the item has to pass.
  Expr guard;

  std::optional<Loop> loop;
  std::vector<Yield> inner;
};

using Yields = std::vector<Yield>;

/// If a key is a uint64, makes each an int64 of the same order.
void order_unsigned_keys(Yields& yields);

/// The Sum, Product, Max or Min of numbers or arrays. With no item it is `otherwise`, if that is
/// given, and else the identity.
Value fold(Context& context, Reduction reduction, const Yields& yields, const Value& otherwise);

/// The first item with the best key, by ArgMax or ArgMin.
struct Winner {
  Expr found;
  /// Among the items that pass their filters.
  Expr position;
  Value value;
};
Winner winner_of(Context& context, Reduction reduction, const Yields& yields);

/// The items as a list, which is a long one unless they can be spelled out.
Value list_of(Context& context, const Yields& yields);
/// A list of the items in the stable order of their keys, or of their positions in that order.
Value sorted_list(Context& context, const Yields& yields, bool descending, bool as_positions);

}  // namespace opwright::elaboration
