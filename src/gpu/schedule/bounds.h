#pragma once

#include "gpu/schedule/settings.h"

namespace opwright::gpu {

/// Bounds on numbers, as formulas of the call's sizes and scalars. Where `Facts` proves what holds
/// for all sizes, these tell what is small in this call, and what data alone could make large.
class Bounds {
 public:
  explicit Bounds(const Context& context) : context_(context) {}

  /// Comes before any question about its variable.
  void declare(const Loop& loop);

  /// Whether the sizes limit how often a loop runs, whatever the data.
  bool is_limited(const Loop& loop);
  /// Whether `e` stays so far within 32 bits that a block of lanes may run past it.
  bool is_small(const Expr& e);

 private:
  /// `-below <= e <= above` unless `e` is NaN. Each is a float64 that is not negative, or null.
  struct Interval {
    Expr below;
    Expr above;

    Expr magnitude() const { return below && above ? maximum(below, above) : Expr(); }
  };

  Interval interval_of(const Expr& e);
  Interval derive(const Expr& e);
  Expr magnitude_of(const Expr& e);

  const Context& context_;
  ExprMap<Loop> loops_;
  ExprMap<Interval> known_;
};

}  // namespace opwright::gpu
