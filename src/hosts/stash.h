#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "call/pullback.h"

namespace opwright {

/// The bytes that a stash needs, for the calls that one variant serves: 0 if it has no residuals.
struct Room {
  /// As in `Outline`.
  std::vector<Symbol> symbols;
  Expr bytes = 0;
};

/// Carries an op's residuals from its forward half to its backward one, in one tensor of bytes.
///
/// A host fixes a node's results when it traces, and may store the node for a later release to run.
/// Which residuals there are is known only to one variant in one process. So a stash is opaque, and
/// starts with a stamp of the variant and the sizes that filled it. One with any other stamp, or
/// too small to be filled, is ignored, and the backward pass computes the residuals again.
class Stasher {
 public:
  /// For the gradients of `operands`, which are parameters of the flat operator `op`.
  Stasher(Operator op, std::vector<int> operands)
      : op_(std::move(op)), operands_(std::move(operands)) {}

  /// It reads no tensor's data, and compiles nothing.
  Room room(const Hooks& hooks, const Arguments& arguments) const;
  /// Allocates and computes the op's results, and then a stash of `bytes`: if unset, of as many as
  /// it needs. It has at least one, as StableHLO takes an unknown size to be positive.
  void forward(const Hooks& hooks, const Arguments& arguments, std::optional<std::int64_t> bytes,
               const Allocate& allocate) const;
  /// Computes the gradients, from a cotangent or none for each result. False, with nothing done, if
  /// the stash is not from `forward` on arguments of these types. The arguments of `unread` have no
  /// data.
  bool backward(const Hooks& hooks, const Arguments& arguments, std::span<const int> unread,
                std::span<const std::optional<Array>> cotangents, const Array& stash,
                const Allocate& allocate) const;

  struct Plan;

 private:
  Pullback::State start(const Hooks& hooks, const Arguments& arguments) const;
  std::shared_ptr<const Plan> known_plan(const Pullback::State& call) const;
  std::shared_ptr<const Plan> plan(const Pullback::State& call) const;

  Operator op_;
  std::vector<int> operands_;
  mutable std::map<std::weak_ptr<Variant>, std::shared_ptr<const Plan>, std::owner_less<>> plans_;
};

}  // namespace opwright
