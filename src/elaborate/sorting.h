#pragma once

#include <vector>

#include "elaborate/arrays.h"

namespace opwright::elaboration {

/// The longest sort that becomes a network of selects.
inline constexpr std::size_t kMaxNetwork = 32;

struct SortEntry {
  Expr key;
  /// Entries that a filter has dropped end up last.
  Expr present;
  /// What moves with the key.
  Exprs payload;
};

/// A stable sort, with NaN largest, by exchanges of neighbours. It differentiates by itself.
void sort_by_network(std::vector<SortEntry>& entries, bool descending);

/// `values`, rearranged along an axis into the stable order of `keys`, by a Sort stage. Both are
/// in terms of the shared axes. The stage ranks only as many elements as are later read.
View sort_by_stage(Builder& builder, const Field& keys, const Number& values, std::size_t along,
                   bool descending);

}  // namespace opwright::elaboration
