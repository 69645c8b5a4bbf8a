#pragma once

#include <memory>

#include "elaborate/arrays.h"

/// Sequential loops, as scans. The parallel loops around one become the rows of its carries, and
/// run within each of its stages:
///
///     for b in range(B):                     h = zeros(B)
///         h = 0.0                     ->     scan for t in range(T):
///         for t in range(T):                     h[b] = a * h[b] + x[b, t]
///             h = a * h + x[b, t]
namespace opwright::elaboration {

/// Starts the scan of the innermost open loop, and gives the condition under which a row takes a
/// step.
Expr open_scan(Builder& builder, const LoopSite& site);
/// Ends it, with the carries of the arrays that it stores to. A row stops where `leaves` holds.
void close_scan(Builder& builder, const Expr& leaves);

/// A value that costs less than this is computed again wherever a step uses it.
inline constexpr int kLeastStoredCost = 8;

/// Lets stages be added ahead of an open scan, for as long as it lives.
class Outside {
 public:
  Outside(Builder& builder, std::size_t scan);
  Outside(const Outside&) = delete;
  Outside& operator=(const Outside&) = delete;
  ~Outside();

 private:
  Builder& builder_;
  Override<Loops> loops_;
  Override<Exprs> conditions_;
  std::vector<OpenScan> aside_;
};

/// Declares a carry of the innermost scan, with no stage for its `initial` and no `next` yet.
Carry declare_state(Builder& builder, const Field& field, const std::string& name);
/// Gives it those, from fields of its shape, and adds it to the scan. `initial` is empty if that
/// has a stage already.
void add_carry(Builder& builder, Carry carry, const Field& initial, const Field& next);

/// Makes an array from outside a carry of each open scan that is known to store to it.
void carry_if_stored(Builder& builder, const std::shared_ptr<Buffer>& buffer);
/// The same for all open scans. It throws Replan if one may have read the array as a constant.
void carry_for_store(Builder& builder, const std::shared_ptr<Buffer>& buffer);
/// The same for an array that no open scan has read yet.
void carry_everywhere(Builder& builder, const std::shared_ptr<Buffer>& buffer);

/// Gives a stage to an array from outside that a scan is about to read, if it has none yet.
void compute_ahead_if_costly(Builder& builder, Buffer& buffer);

}  // namespace opwright::elaboration
