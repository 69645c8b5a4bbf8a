#pragma once

#include <functional>
#include <vector>

#include "ir/stage.h"

namespace opwright {

struct Factor {
  Expr value;
  /// Whether it is the partial of a Scale: a zero among the factors before it cancels it.
  bool is_partial = false;
  /// `d`, if the term divides by that and `value` is `1 / d`; else null.
  Expr divisor;
};

using Factors = std::vector<Factor>;

/// What a sum adds at each iteration: the product of the factors, where the conditions hold.
struct Term {
  using Test = std::function<bool(const Expr&)>;

  DType type = DType::Float32;
  Factors factors;
  Exprs conditions;

  /// Takes apart the products, quotients and signs that `splits` accepts, into a few factors.
  static Term of(const Update& update, const Test& splits);
  /// Takes apart those that use any of `variables`.
  static Term of(const Update& update, const Exprs& variables);
  /// Takes off the factors that `is_shared` accepts, and leaves the rest whole. `product` then
  /// groups them as they were. `s` comes off `(a * s) * b` only if `may_regroup` accepts `a` or
  /// `b`.
  static Term around(const Update& update, const Test& is_shared, const Test& may_regroup);

  /// From left to right. It divides by a divisor, whose reciprocal may underflow.
  Expr product() const;
  /// The product, or zero where a condition fails.
  Expr masked() const;
  /// The factors and the conditions.
  Exprs parts() const;
  bool uses(const Expr& variable) const;
  Term map(const ExprFunction& function) const;
  /// Removes the parts that `is_taken` accepts, and gives them.
  Term take(const Test& is_taken);
  /// The same for the parts that use any of `variables`.
  Term take(const Exprs& variables);
};

/// Whether `e` is `select(b == 0 & isnan(scale(a, b)), 0, value)`, where the value is that Scale or
/// its tangent. Higher derivatives write so a product that a zero in either factor cancels.
bool is_zeroed_scale(const Expr& e);

bool has_scale(const Expr& e);

}  // namespace opwright
