#pragma once

#include <string>
#include <vector>

#include "analysis/facts.h"
#include "evaluation.h"
#include "random_indices.h"

namespace opwright {

/// Where a place's values may come near overflow.
enum class Hazard : std::uint8_t {
  None,
  /// In the elements of tensors, which no proof may trust.
  Data,
  /// In symbols and constants too, which is what `distrust_arithmetic` is for.
  Everywhere,
};

/// A random place in a random program: inside some loops, and under some conditions.
class Place {
 public:
  Place(int seed, Hazard hazard);
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  Facts facts() const;
  std::string describe() const;
  std::string describe(const Assignment& at) const;

  RandomIndices random;
  Program program;
  Loops loops;
  Exprs conditions;
  /// Some of the assignments that get here; there may be none.
  std::vector<Assignment> samples;

 private:
  void add_loop(const std::string& name);
  Scalar element(DType dtype);
  std::optional<Assignment> try_sample();

  int seed_;
  Hazard hazard_;
};

/// Every assignment of the loops' variables, in order, added to `outer`.
std::vector<Assignment> iterations(const Loops& loops, const Assignment& outer);

}  // namespace opwright
