#pragma once

#include <span>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// A typical value for each of a program's symbols, or 0 for none.
using SizeClasses = std::vector<std::int64_t>;

/// Puts the sizes of a call into a few coarse classes, for `estimate`. They follow from the sizes
/// alone, so a call's schedule, and with it its bits, never depend on what ran before.
class SizeClassifier {
 public:
  SizeClassifier() = default;
  explicit SizeClassifier(const Program& program);

  /// `elements` counts those of the inputs and the results. All small calls get the empty list, as
  /// no schedule would gain them the time to compile it.
  SizeClasses operator()(std::span<const Scalar> symbols, double elements) const;

 private:
  /// For each symbol, whether it gets a class.
  std::vector<bool> is_size_;
};

/// A size from data counts as zero.
double elements_in(std::span<const std::int64_t> shape);

/// The classes of a call of `program`.
SizeClasses size_classes_of(const Program& program, std::span<const Scalar> symbols);

/// The program with each symbol's typical value in its variable. It equals the original.
Program with_size_classes(Program program, const SizeClasses& classes);

}  // namespace opwright
