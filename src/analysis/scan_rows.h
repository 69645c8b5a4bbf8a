#pragma once

#include <map>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// Axes along which a scan falls apart: any box of them can take all its steps by itself.
///
///     h[b, d, n] = a[d, n] * h[b, d, n] + x[b, step, d];  y[b, step, d] += h[b, d, n]   ->   b, d
struct ScanRows {
  Loops loops;
  /// For the tensors that the scan defines, and for its limits, the axis along each of those loops.
  /// A tensor that is missing here is small, and is the same for all rows.
  std::map<TensorId, std::vector<int>> axes;
  /// The same scan, whose stages all have the variables of `loops` along those axes.
  Scan aligned;
};

ScanRows rows_of(const Program& program, const Scan& scan);

}  // namespace opwright
