#pragma once

#include <functional>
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

  /// Gives the unknown symbols their values in a real call. `search` then tries no others.
  void take_examples(std::span<const TensorType> operands);

  /// What `trace` gives, in a specialisation where each known integer is exact and each unknown
  /// symbol is left open. An op can be traced only at sizes that pass its checks, and it shows
  /// those one failure at a time. So after each, this looks for positive examples that avoid that
  /// failure and the earlier ones. If it finds none, it throws that failure.
  Program search(const std::function<Program(Specialisation&)>& trace);
  /// Those of the last trace, even if it failed.
  const Exprs& conditions() const { return conditions_; }

 private:
  bool repair();
  bool avoid(const Expr& failure);

  Header header_;
  std::vector<Scalar> values_;
  Exprs unknown_;
  /// What the examples must meet.
  Exprs required_;
  Exprs conditions_;
  bool is_real_ = false;
};

}  // namespace opwright
