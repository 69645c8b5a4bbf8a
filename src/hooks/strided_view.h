#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// A pointwise stage that only rearranges another tensor, at least for some sizes:
///
///     result[i, j] = source[2 * j + 1, i] if i < n else 0
class StridedView {
 public:
  static std::optional<StridedView> of(const Program& program, TensorId tensor);

  TensorId source() const { return source_; }
  /// The stage's elements within `source`, if all of them are there. `known` has the symbols.
  std::optional<Array> locate(const Array& source, ExprMap<Scalar>& known) const;

 private:
  /// `offset + slopes[0] * axes[0] + ...`
  struct AffineForm {
    Expr offset;
    Exprs slopes;
  };

  static std::optional<AffineForm> affine_form_of(Expr e, const Exprs& axes);
  bool add_condition(const Expr& condition, const Exprs& axes);

  TensorId source_ = -1;
  Exprs shape_;
  std::vector<AffineForm> index_;
  /// What must not be negative anywhere.
  std::vector<AffineForm> margins_;
};

}  // namespace opwright
