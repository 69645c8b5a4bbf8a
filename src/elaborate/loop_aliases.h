#pragma once

#include <optional>
#include <vector>

#include "elaborate/arrays.h"

namespace opwright::elaboration {

/// The arrays that one name is bound to over a loop.
struct Rebinding {
  std::string name;
  /// Unset if it was a number.
  std::optional<View> before;
  /// What the body found in it.
  View stand_in;
  /// For each way in which an iteration can end, if it is an array then. Only the first can lead to
  /// another iteration.
  std::vector<std::optional<View>> lasts;
  /// What it holds after the loop.
  View after;
  /// Whether an iteration is sure to run.
  bool runs = false;
};

/// A loop carries an array by its value, and Python by its identity. This refuses a loop, begun at
/// the time `opened`, in which a store could tell the two apart. Swapping two buffers passes.
void require_values_suffice(Builder& builder, const std::vector<Rebinding>& names,
                            std::size_t opened);
/// Notes, of the arrays after the loop, which others they may be.
void note_possible_aliases(Builder& builder, const std::vector<Rebinding>& names);

}  // namespace opwright::elaboration
