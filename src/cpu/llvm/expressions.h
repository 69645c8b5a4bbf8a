#pragma once

#include <functional>

#include "analysis/polynomial.h"
#include "cpu/llvm/accesses.h"
#include "cpu/loops/statement.h"

namespace opwright {

/// Emits the expressions of one function, each in the outermost scope where it can stand.
class Expressions {
 public:
  /// Gives the value of a variable that the function does not bind.
  using Capture = std::function<llvm::Value*(const Expr& variable)>;

  Expressions(Scopes& scopes, Capture capture, std::function<void()> poll)
      : scopes_(scopes),
        builder_(scopes.builder()),
        capture_(std::move(capture)),
        poll_(std::move(poll)) {}

  void bind(const loops::Lanes& lanes);

  /// A scalar, unless `e` uses a vector.
  llvm::Value* operator()(const Expr& e);
  /// In `width` lanes.
  llvm::Value* operator()(const Expr& e, int width);
  /// The same for a condition, and null if it always holds.
  llvm::Value* mask(const Expr& condition, int width);
  /// The mask for an access to an address that was made with this condition.
  llvm::Value* mask(const Expr& condition, const Address& address);
  bool has_lanes(const Expr& e) const { return lanes_of(e) != nullptr; }
  /// The terms of a condition that are the same in all lanes, and the others.
  std::pair<Expr, Expr> split_by_lanes(const Expr& condition) const;
  /// It has the width of the lanes that `offset` or `condition` uses.
  Address address(DType dtype, const Expr& base, const Expr& offset, const Expr& condition);

 private:
  using Lanes = loops::Lanes;

  const Lanes* lanes_of(const Expr& e) const;
  llvm::Value* emit(const Expr& e);
  llvm::Value* read(const Expr& e);
  llvm::Value* reduction(const Expr& e);
  /// With a `spacing`, the mask is for one piece of an address of that stride.
  llvm::Value* lanes_inside(const Expr& e, int spacing = 1, int piece = 0);
  /// How many lanes `condition` keeps, if they are the first few and it is otherwise uniform; or 0.
  int counted_lanes(const Expr& condition, const Lanes& lanes) const;
  llvm::Value* piece_mask(const Expr& condition, const Address& address, int piece);
  /// The sum, nested so that what outer loops can compute of it is apart from the rest.
  Expr by_level(const Polynomial& sum) const;

  Scopes& scopes_;
  llvm::IRBuilder<>& builder_;
  Capture capture_;
  std::function<void()> poll_;
  std::vector<Lanes> lanes_;
};

}  // namespace opwright
