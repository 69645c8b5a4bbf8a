#pragma once

#include <functional>
#include <span>
#include <vector>

#include "call/variant.h"

namespace opwright {

struct SparseResults {
  Results gradients;
  /// For each sparse one, the rows that it holds.
  std::vector<Array> rows;
};

/// Runs the backward pass that `key` names and `derive` gives, with the results at the positions
/// `sparse` cut down to the rows that it writes.
SparseResults run_row_sparse(Variant& variant, const Words& key, const Context& context,
                             const std::function<Program()>& derive,
                             std::span<const std::size_t> sparse, std::vector<Scalar> symbols,
                             std::vector<const Array*> inputs);

}  // namespace opwright
