#pragma once

#include <optional>
#include <span>

#include "driver/hooks.h"
#include "driver/piece.h"
#include "transform/order_pieces.h"

namespace opwright {

/// Some neighbouring axes of a tensor, restricted so that their elements are one run of all theirs.
struct Box {
  Words origin;
  Words extent;
  /// The run, in row-major order.
  std::int64_t first = 0;
  std::int64_t count = 1;
};

/// Runs a product of a cut program through a function. An operand that lies in memory as a matrix
/// is passed in place. Any other is computed a block at a time, each with the whole inner
/// dimension.
class BlockedProduct {
 public:
  BlockedProduct(const PieceOrder::Multiply& step, Engine engine);

  /// Puts the result in the workspace. Gives an entry for the report, which lacks only the op.
  Report::Product run(Workspace& workspace, const Multiply& multiply) const;

 private:
  /// An operand as a whole, and as a program with symbols for a box of its batch and free axes.
  struct Side {
    Side(const Program& program, const MatrixOperand& operand, std::size_t batch_axes,
         Engine engine);

    Piece whole;
    Piece block;
  };
  class Matrices;

  CutProduct product_;
  std::string place_;
  Side left_;
  Side right_;
};

}  // namespace opwright
