#pragma once

#include <optional>

#include "elaborate/builder.h"

namespace opwright::elaboration {

/// One statement's reading or writing of an array.
struct Access {
  /// Unset for a read.
  std::optional<Combine> combine;
  /// The enclosing loops, and then one for each axis of the view, with variables of their own.
  Loops loops;
  Exprs index;
  /// For a write, the result of the stage that it is in.
  TensorId version = -1;
  Span span;
  /// The variables of the loops that are sequential.
  Exprs steps;
  ArraySite array;
};

/// Each store becomes a stage with a loop nest of its own, so all iterations of one statement run
/// before any of the next, and the parallel loops around a scan run within it. This makes a loop
/// sequential if that could change what two accesses to an array do. They are safe if they commute,
/// or if they can meet at an element only within one iteration of the loops that they share:
///
///     for b in range(B):
///         for j in range(n): y[b] += x[b, j]
///         y[b] /= n                              # `b` selects the element
///
/// The array is made anew in each iteration of the first `private_loops` loops.
void require_fission(Builder& builder, const Access& earlier, const Access& later,
                     std::size_t private_loops, const std::string& array);

}  // namespace opwright::elaboration
