#pragma once

#include <functional>
#include <vector>

#include "ir/expr.h"

namespace opwright {

/// Takes the factors and divisors that a sum's terms share off one term, to put them on the sum.
class SharedFactors {
 public:
  SharedFactors(const Expr& term, std::function<bool(const Expr&)> is_shared);

  /// What is left of the term.
  const Expr& rest() const { return rest_; }
  /// `sum`, with the factors put back.
  Expr applied_to(Expr sum) const;
  /// Whether anything came off but constant factors.
  bool any() const;

 private:
  struct Factor {
    Op op;
    Expr operand;
    bool is_first = false;
  };

  Expr peel(const Expr& e, int depth);
  Expr take(Factor factor, const Expr& other, int depth);

  std::function<bool(const Expr&)> is_shared_;
  std::vector<Factor> factors_;
  Expr rest_;
};

}  // namespace opwright
