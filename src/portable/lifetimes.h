#pragma once

#include <optional>

#include "portable/graph.h"

namespace opwright::portable {

/// What a host that runs one instruction at a time may do with the memory of its operands.
struct Lifetime {
  /// The values that nothing needs afterwards.
  std::vector<int> last_uses;
  /// A value whose memory may take the result: an operand, or else one that is no longer needed. It
  /// has the result's dtype and number of elements.
  std::optional<int> donor;
  /// For each state of a Loop: whether it must be copied before the body may write to it.
  std::vector<bool> is_borrowed;
};

struct Lifetimes {
  std::vector<Lifetime> of_instructions;
  /// For each result: whether its memory may be a borrowed argument's or an earlier result's,
  /// start before it does, or repeat an element.
  std::vector<bool> is_shared;
};

/// The region's primitives must be simple.
///
/// It allows for a host in which a Reshape, Broadcast, Transpose or Slice is a view. A donor was
/// computed in the region, and shares no element with itself,
/// with the other operands or with any value that is needed later.
///
/// The body of a Loop `owns_states`, which count as computed there. The host sees to that by
/// copying those that are borrowed at the start, or shared after a step.
Lifetimes lifetimes_in(const Region& region, bool owns_states);

}  // namespace opwright::portable
