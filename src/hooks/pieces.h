#pragma once

#include <deque>
#include <set>
#include <variant>

#include "hooks/blocked_product.h"

namespace opwright {

/// A program with sites, made ready to run: kernels, and between them the functions of the call's
/// hooks. Threads may share it.
class Pieces {
 public:
  Pieces(Program program, Engine engine);

  /// As `Executable::run`.
  Results run(const Hooks& hooks, std::span<const Scalar> symbols,
              std::span<const Array* const> inputs, const Shapes& shapes,
              const Allocate& allocate) const;

  /// What follows a call that was declined.
  Pieces(Cut cut, std::set<TensorId> made, std::string op, Engine engine);

 private:
  struct Kernel {
    Kernel(PieceOrder::Kernel step, Engine engine);

    Piece piece;
    bool is_for_hook;
  };

  struct Call {
    explicit Call(PieceOrder::Call given) : step(std::move(given)) {}

    PieceOrder::Call step;
    Lazy<Pieces> declined;
  };

  void order(std::set<TensorId> made);
  void run_steps(Workspace& workspace) const;
  void multiply(const BlockedProduct& step, Workspace& workspace) const;
  const Pieces& after_declining(const Call& call) const;

  std::string op_;
  Engine engine_;
  Cut cut_;
  std::deque<std::variant<Kernel, BlockedProduct, Call>> steps_;
  /// For each step, what no later one needs.
  std::vector<std::vector<TensorId>> released_;
  std::vector<ProductSite> obstacles_;
};

}  // namespace opwright
