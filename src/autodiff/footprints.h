#pragma once

#include <span>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// For each input, whether the program reads an element of it.
std::vector<bool> inputs_read(const Program& program);

/// A tensor of some elements of an input: `saved[axes] = element`.
struct Footprint {
  Exprs shape;
  /// A load, in terms of the first of `Footprints::axes_`.
  Expr element;

  bool operator==(const Footprint&) const = default;
};

/// The elements that a backward pass loads from the op's inputs, as tensors of their own. A
/// pullback that saves those need not save a table of which it reads a few rows:
///
///     d_w[j] += d_y[b, d] * table[ids[j], d]   ->   gather:    saved[j, d] = table[ids[j], d]
///                                                   backward:  d_w[j] += d_y[b, d] * saved[j, d]
class Footprints {
 public:
  /// `backward` takes `count` inputs of the op, then cotangents, and then `residuals` residuals.
  Footprints(Program backward, std::size_t count, std::size_t residuals);

  bool is_read(std::size_t input) const { return is_read_[input]; }
  /// How many elements `gather` gives for an input. Infinite if it can only be saved whole.
  double elements(std::size_t input, std::span<const Scalar> symbols) const;

  /// Takes the op's inputs and the residuals, and gives the footprints in `inputs`.
  Program gather(std::span<const std::size_t> inputs) const;
  /// Makes `backward`, which may lack some cotangents, take those last, and not read `inputs`.
  Program redirect(Program backward, std::span<const std::size_t> inputs) const;

 private:
  std::vector<Footprint> footprints_in(std::span<const std::size_t> inputs) const;

  Program backward_;
  std::size_t count_;
  std::size_t residuals_;
  std::vector<bool> is_read_;
  /// By tensor.
  std::vector<bool> is_saved_whole_;
  /// Shared, so that equal footprints are equal expressions, in every backward pass of the op.
  Exprs axes_;
  std::vector<Footprint> footprints_;
};

}  // namespace opwright
