#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/expr.h"

namespace opwright {

/// All that is known about a scalar operation, but for its machine code.
struct Operation {
  Op op;
  std::string_view name;
  int arity;
  /// Roughly, in additions.
  int cost;
  /// The meaning on Bool and Int64, and on floats. Null where the operation does not apply.
  std::int64_t (*on_integers)(std::int64_t a, std::int64_t b);
  double (*on_reals)(double a, double b);
  /// The derivative of `e` by one of its operands. Null where it is zero everywhere, and for the
  /// operations that `choice_of` describes.
  Expr (*partial)(const Expr& e, int operand);
};

/// For the operations from Select on.
const Operation& operation_of(Op op);

constexpr bool is_comparison(Op op) {
  return op >= Op::Lt && op <= Op::Inside;
}

/// An operation that passes one of two operands through, as Select, Min and Max do.
struct Choice {
  Expr condition;
  Expr then;
  Expr otherwise;
};

std::optional<Choice> choice_of(const Expr& e);

/// Whether `candidate` takes the place of `best` in a Max, Min, ArgMax or ArgMin: it is strictly
/// better, or it is the first NaN.
Expr displaces(Reduction reduction, const Expr& candidate, const Expr& best);

/// Applies a Cast, a Bitcast, a Narrow or an operation from Select on.
Scalar apply_operation(const Node& node, std::span<const Scalar> operands);

}  // namespace opwright
