#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hooks/hooks.h"
#include "hooks/order_pieces.h"
#include "hooks/piece.h"

namespace opwright {

/// Runs a product of a cut program through a function. An operand that lies in memory as a matrix
/// is passed in place. Any other is computed a block at a time, each with the whole inner
/// dimension.
class BlockedProduct {
 public:
  BlockedProduct(const PieceOrder::Multiply& step, Engine engine);

  /// Puts the result in the workspace, or adds it to its sums. Gives an entry for the report, which
  /// lacks only the op.
  Report::Product run(Workspace& workspace, const Multiply& multiply) const;

 private:
  /// An operand as a whole, and as a program with symbols for a box of its batch and free axes.
  struct Side {
    Side(const PieceOrder::Operand& programs, const MatrixOperand& operand, std::size_t batch_axes,
         Engine engine);

    Piece whole;
    Piece block;
    /// The same box of its mask.
    std::optional<Piece> mask;
  };
  class Matrices;
  class Run;

  DType dtype() const;

  CutProduct product_;
  std::string place_;
  Side left_;
  Side right_;
  std::vector<TensorId> sums_;
  /// Adds a block of the product to the sums, if there are any.
  std::optional<Piece> addition_;
};

}  // namespace opwright
