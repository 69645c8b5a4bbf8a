#pragma once

#include <map>

#include "ir/program.h"

namespace opwright {

/// A tensor's axes in memory, outermost first.
using Layout = std::vector<int>;

/// What a schedule decides about memory. The tensors that it adds are numbered after the program's.
struct Storage {
  /// A tensor's elements once more, in another layout.
  struct Copy {
    TensorId original;
    Layout layout;
  };

  /// An operand or the sums of a matrix product. One tile of it exists at a time.
  struct Tile {
    DType dtype;
    Exprs shape;
  };

  /// Of temporary homes. One that is not here is row-major.
  std::map<TensorId, Layout> layouts;
  std::map<TensorId, Copy> copies;
  std::map<TensorId, Tile> tiles;
  /// Tensors, each with another whose memory it shares, as one that starts from it and updates it
  /// in place does.
  std::map<TensorId, TensorId> in_place;

  /// The tensor whose memory this one is in: itself, or the last that updates it in place.
  TensorId home_of(TensorId tensor) const;
};

/// The program with those layouts, and with the copies and tiles declared. A schedule's steps speak
/// of its tensors.
Program with_storage(Program program, const Storage& storage);

}  // namespace opwright
