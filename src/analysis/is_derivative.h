#pragma once

#include <set>

#include "ir/program.h"

namespace opwright {

/// Tells the values that depend on a tangent or a cotangent. The compiler wrote the products of
/// those, and may group them otherwise. A product of the source is kept as it is written, since
/// another grouping may overflow or underflow where the author's does not.
class IsDerivative {
 public:
  explicit IsDerivative(const Program& program);
  bool operator()(const Expr& e) const;

 private:
  std::set<TensorId> tensors_;
};

}  // namespace opwright
