#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// The compiler's only view of the sizes of the call that it compiles for.
///
/// Each answer is recorded as a condition, and the kernel serves every call that meets them all.
/// So a kernel is as general as the questions allow, and never depends on which call came first.
class Specialisation {
 public:
  Specialisation(const std::vector<Symbol>& symbols, std::span<const Scalar> values);

  /// Whether `e` uses symbols alone, so that it can be asked about.
  bool knows(const Expr& e) const;
  bool decide(const Expr& condition);
  /// Every other value will compile anew: for what cannot be compiled otherwise.
  std::int64_t exact(const Expr& e);
  /// The value, if it lies in [low, high]. All values outside share one kernel.
  std::optional<std::int64_t> exact_within(const Expr& e, std::int64_t low, std::int64_t high);
  /// The same as `decide`, for what would only make a kernel faster.
  bool may_assume(const Expr& condition) {
    return !uses_any(condition, open_) && decide(condition);
  }
  /// Says that a symbol's value is only an example, so `exact_within` and `may_assume` ignore it.
  void leave_open(const Expr& symbol) { open_.push_back(symbol); }
  /// The value, with nothing recorded: only for the text of an error that is about to be thrown.
  Scalar peek(const Expr& e) const;

  const Exprs& conditions() const { return conditions_; }

 private:
  ExprMap<Scalar> values_;
  std::vector<VariableId> symbols_;
  Exprs conditions_;
  Exprs open_;
};

}  // namespace opwright
