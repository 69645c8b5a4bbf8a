#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "autodiff/winners.h"

namespace opwright {

/// All of reverse mode that does not depend on the cotangents. Every backward pass is made from
/// one of these, so its tensors have the same meaning in each.
struct Linearisation {
  Linearisation(Program primal, std::span<const TensorId> inputs);

  /// The primal, and the stages that record its winners.
  Program program;
  std::vector<TensorId> sources;
  Activity activity;
  std::map<TensorId, Winners> winners;
};

/// The adjoint of a gather is a scatter-add over the same loops, and the reverse:
///
///     y[b, d] += table[ids[j], d]   ->   d_table[ids[j], d] += d_y[b, d]
///
/// `cotangents` has, for each result, an input of its shape, or nothing for zero. The program that
/// comes back keeps every stage and check, and its results are the gradients of the sources.
Program transpose(Linearisation linear, std::span<const std::optional<TensorId>> cotangents);

}  // namespace opwright
