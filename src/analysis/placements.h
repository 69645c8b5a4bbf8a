#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// How a whole tensor follows from what each shard holds of it.
struct Placement {
  enum class Kind : std::uint8_t {
    /// Each shard holds all of it.
    Replicated,
    /// It is the shards, joined along `axis`.
    Split,
    /// It is the sum of the shards.
    Partial,
  };

  Kind kind = Kind::Replicated;
  int axis = 0;
  /// How many positions along `axis` belong to one sample.
  std::int64_t scale = 1;

  bool operator==(const Placement&) const = default;
};

struct Placements {
  std::vector<Placement> inputs;
  std::vector<Placement> results;
  /// The failures of the checks that depend on the number of samples, and on nothing else. A shard
  /// must avoid them too.
  Exprs size_failures;
  /// Whether a check reads a split tensor, so that it may fail on some shards and not on others.
  bool checks_shards = false;
};

/// Proves that a program may run on each run of consecutive *samples* by itself, and says how the
/// runs' results make up the whole ones. `samples` is the symbol that counts them: an axis or a
/// loop is split if its size is a multiple of it.
///
///     for n in range(samples): y[n, k] += x[n, c] * w[c, k]      ->   y is split along axis 0
///     for n in range(samples): d_w[c, k] += x[n, c] * d_y[n, k]  ->   d_w is partial
///
/// That is more than `independent_axes` proves. Nothing may depend on a sample's position or on
/// their number, but for the index by which a sample reaches its own part of a split tensor. So
/// `y[n] = n * x[n]`, `x[n - 1]` and a mean all give nothing, as does whatever cannot be proved.
/// The proof holds for every number of samples that the program's assumptions allow.
std::optional<Placements> prove_placements(Program program, const Expr& samples);

}  // namespace opwright
