#pragma once

#include <optional>
#include <vector>

#include "call/reverse_call.h"

/// A *stash* carries an op's residuals from its forward pass to its backward one, in one tensor of
/// bytes.
///
/// A host fixes a node's results when it traces, and may store the node for a later release to run.
/// Which residuals there are is known only to one variant in one process. So a stash is opaque, and
/// starts with a stamp of the variant and the sizes that filled it. One with any other stamp, or
/// too small to be filled, is ignored, and the backward pass computes the residuals again.
namespace opwright {

/// The bytes that a stash needs, for the calls that one variant serves: 0 if it has no residuals.
struct StashSize {
  /// As in `Outline`.
  std::vector<Symbol> symbols;
  Expr bytes = 0;
};

/// It reads no tensor's data, and compiles nothing.
StashSize size_of_stash(const ReverseCall& reverse);

/// Where one call's residuals lie, for a stash in memory that the core cannot read.
struct StashPlaces {
  Fingerprint stamp;
  /// Zero if there are no residuals.
  std::int64_t bytes = 0;
  std::vector<std::int64_t> offsets;
};

StashPlaces places_in_stash(const ReverseCall& reverse);

/// Allocates and computes the op's results, and then a stash of `bytes`: if unset, of as many as it
/// needs. It has at least one, as StableHLO takes an unknown size to be positive.
void run_stashing(const ReverseCall& reverse, std::optional<std::int64_t> bytes,
                  const Allocate& allocate);

/// Views of the residuals, if the stash is from `run_stashing` on arguments of these types.
std::optional<std::vector<Array>> residuals_in(const Array& stash, const ReverseCall& reverse);

}  // namespace opwright
