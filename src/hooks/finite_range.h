#pragma once

#include <limits>

#include "hooks/hooks.h"

namespace opwright {

/// Gathers the least and the greatest finite element of several matrices.
class FiniteRange {
 public:
  /// `matrix` is of float32 or float64, and has adjacent elements along one of its axes.
  void add(const Array& matrix);
  ValueRange result() const { return range_.least <= range_.greatest ? range_ : ValueRange{}; }

 private:
  ValueRange range_{std::numeric_limits<double>::infinity(),
                    -std::numeric_limits<double>::infinity()};
};

}  // namespace opwright
