#pragma once

#include "cpu/loops/lower_nest.h"

namespace opwright::loops {

/// A group of loops, flattened into one side of a tile or a chunk.
struct Side {
  Loops loops;
  /// The most iterations of each loop in a tile, and their product.
  Exprs sizes;
  Expr length = 1;
  Expr tiles = 1;
};

/// Makes a side about `wanted` long, and at most half as long again, in tiles of even size. Those
/// of the last loop are multiples of `granule`, and short last loops of constant extent stay whole.
/// A tile takes several iterations of a loop only if it takes all of the later ones.
Side side_of(Block& block, const Loops& loops, Expr wanted, Expr granule);

/// Cuts loops into slices at run time, and numbers the boxes that the slices make.
class Grid {
 public:
  /// What it computes is appended to `block`.
  explicit Grid(Block& block) : block_(block) {}

  /// Adds a loop, in slices of `size` iterations. An empty loop has none, unless `keeps_empty`.
  void cut(const Loop& loop, const Expr& size, bool keeps_empty = false);
  /// The same, for at most `wanted` slices whose size is a multiple of `granule`.
  void cut_into(const Loop& loop, const Expr& wanted, const Expr& granule,
                bool keeps_empty = false);
  /// Adds a side's loops, in slices of its sizes.
  void cut(const Side& side);

  const Expr& count() const { return count_; }
  /// Appends to `body` what finds box number `index`. The last loop's slice changes fastest.
  Box box(Block& body, Expr index) const;

 private:
  struct Cut {
    Loop loop;
    Expr size;
    Expr count;
  };

  Block& block_;
  std::vector<Cut> cuts_;
  Expr count_ = 1;
};

inline Expr iterations_of(const Loop& loop) {
  return maximum(loop.extent(), 0);
}
inline Expr clamp(const Expr& value, const Expr& low, const Expr& high) {
  return maximum(minimum(value, high), low);
}

/// How many times a float64 `amount` holds `unit`.
inline Expr times(const Expr& amount, const Expr& unit) {
  return cast(DType::Int64, amount / unit);
}

}  // namespace opwright::loops
