#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace opwright::portable {

/// Static bounds on the sizes that vary with a scan's step or come from data. It refers to the
/// program, which must not change.
class SizeBounds {
 public:
  /// `sizes` are the symbols that a bound may use.
  SizeBounds(const Program& program, const Exprs& sizes);

  /// What `size` never exceeds within the scans of `steps`, by the stages behind it; or null.
  Expr proved(const Expr& size, const Loops& steps) const;

  /// What it does not exceed if a loop that long stays within an axis that it indexes; or null.
  /// Unless it `takes_offsets`, the index must be the loop's variable, or a constant away from it.
  Expr likely(const Expr& size, bool takes_offsets) const;

 private:
  class Search;

  /// A loop whose length has no bound indexes an axis.
  struct Link {
    Expr loop;
    Expr axis;
    /// The least index, if it is a constant.
    std::optional<std::int64_t> offset;
  };

  void link(const Loops& loops, const Expr& access);

  const Program& program_;
  const Exprs& sizes_;
  std::map<TensorId, std::pair<const Compute*, Loops>> computes_;
  /// By `previous` and by `last`.
  std::map<TensorId, const Carry*> carries_;
  std::vector<Link> links_;
};

/// `size`, if that is `max(size, 0)`.
Expr unclamped(const Expr& size);

}  // namespace opwright::portable
