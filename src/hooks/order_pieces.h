#pragma once

#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "hooks/cut_sites.h"

namespace opwright {

/// The order in which a cut program runs. Each program here has the symbols and the tensor ids of
/// the whole, and takes as inputs what earlier steps have made.
struct PieceOrder {
  struct Kernel {
    Program program;
    /// Whether only a hook reads its one result, so that any strides will do.
    bool is_for_hook = false;
  };

  /// Programs for the tensors of a `MatrixOperand`.
  struct Operand {
    Program values;
    std::optional<Program> mask;
  };

  struct Multiply {
    CutProduct product;
    Operand left;
    Operand right;
    /// The tensors that the product is scattered or summed into, if nothing else reads it. It then
    /// need never exist as a whole. An earlier step has made their starting values.
    std::vector<TensorId> sums;
    /// Adds the product to `sums`, and gives the new values.
    Program addition;
  };

  /// Has what it takes to order the rest anew, should the hook decline.
  struct Call {
    std::size_t call = 0;
    std::set<TensorId> made;
    std::vector<Check> pending;
  };

  struct Step {
    std::variant<Kernel, Multiply, Call> action;
    /// What no later step needs.
    std::vector<TensorId> released;
  };

  std::vector<Step> steps;
  /// Those of the cut's obstacles that some step computes.
  std::vector<ProductSite> obstacles;
};

/// Groups the stages between hooks into programs, so that each stage runs once and as late as it
/// can, and each check as early. The tensors of `made` exist already.
PieceOrder order_pieces(const Cut& cut, std::set<TensorId> made);

}  // namespace opwright
