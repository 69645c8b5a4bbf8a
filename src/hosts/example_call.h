#pragma once

#include <span>
#include <vector>

#include "call/invocation.h"
#include "hosts/bound_op.h"
#include "ir/specialisation.h"
#include "ir/traverse.h"

namespace opwright {

/// A call without data. Tracing asks about sizes, so each unknown symbol has an example value.
class ExampleCall {
 public:
  ExampleCall(const BoundOp& op, std::span<const TensorType> operands, const Hooks& hooks = {});

  const Header& header() const { return header_; }
  const std::vector<Symbol>& symbols() const { return header_.program.symbols; }
  const std::vector<Scalar>& values() const { return values_; }
  const Exprs& unknown() const { return unknown_; }
  bool is_known(const Expr& e) const { return !uses_any(e, unknown_); }
  /// Puts the value of each known symbol in its place.
  Substitution known_values() const;

  /// One in which each known integer is exact, and each unknown symbol is left open.
  Specialisation specialisation() const;
  /// An op can be traced only at sizes that pass its checks, and it shows those one failure at a
  /// time. Given the conditions of a trace that failed, this looks for positive examples that avoid
  /// that failure and the earlier ones. If it finds none, it changes nothing and returns false.
  bool repair_after(const Exprs& conditions);

 private:
  bool avoid(const Expr& failure);

  Header header_;
  std::vector<Scalar> values_;
  Exprs unknown_;
  /// What the examples must meet.
  Exprs required_;
  int repairs_ = 0;
};

}  // namespace opwright
