#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "autodiff/winners.h"

namespace opwright {

/// The reversed scan that carries the cotangents of a scan. Its carries have no `initial` yet.
struct ScanAdjoint {
  Scan scan;
  /// For each carry, the tensor whose adjoint so far it starts from.
  std::vector<TensorId> takes;
  /// For each carry, the tensor whose adjoint it ends as a part of.
  std::vector<TensorId> gives;
};

/// All of reverse mode that does not depend on the cotangents. Every backward pass is made from
/// one of these, so its tensors have the same meaning in each.
struct Linearisation {
  Linearisation(Program primal, std::span<const TensorId> inputs);
  /// For the body of a scan. `own` has the tensors on its chains, and `outer` those of the scans
  /// around.
  Linearisation(Program body, std::span<const TensorId> inputs, std::set<TensorId> own,
                const std::set<TensorId>& outer);

  std::set<TensorId> chained;
  /// Those that are updated in place, and so are gone when the backward pass runs.
  std::set<TensorId> overwritten;
  /// The primal, and the stages and carries that record its winners and its histories.
  Program program;
  std::vector<TensorId> sources;
  Activity activity;
  std::map<TensorId, Winners> winners;
  /// By each result of the scan.
  std::map<TensorId, ScanAdjoint> scans;
};

/// Whether a backward pass had better be given a stage's result than compute it again.
bool is_costly(const Compute& stage);

/// The adjoint of a gather is a scatter-add over the same loops, and the reverse:
///
///     y[b, d] += table[ids[j], d]   ->   d_table[ids[j], d] += d_y[b, d]
///
/// `cotangents` has, for each result, an input of its shape, or nothing for zero. The program that
/// comes back keeps every stage and check, and its results are the gradients of the sources.
Program transpose(Linearisation linear, std::span<const std::optional<TensorId>> cotangents);

/// The same for a body. `starts` gives some of its tensors an adjoint to start from. This appends
/// the stages that add to those, and gives the adjoint of each of `linear.sources`. The assignments
/// to `streamed` leave the adjoint of the elements that they write as it is.
std::vector<TensorId> transpose_body(Linearisation& linear, const Redirects& starts,
                                     const std::set<TensorId>& streamed);

}  // namespace opwright
