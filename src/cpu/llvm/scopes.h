#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>
#include <vector>

#include "ir/expr.h"

namespace opwright {

/// The loops and branches that are open while one function is built, and the values made in them.
///
/// The block before a loop stays open until the loop closes. So a value is made in the outermost
/// scope that binds its variables, and once: LLVM is left little to hoist or to merge.
class Scopes {
 public:
  using Body = llvm::function_ref<void()>;
  using Maker = llvm::function_ref<llvm::Value*()>;

  explicit Scopes(llvm::Function* function);

  /// It stands at the end of the innermost scope.
  llvm::IRBuilder<>& builder() { return builder_; }
  int innermost() const { return static_cast<int>(scopes_.size()) - 1; }

  /// Runs `make` with the scopes inside `level` set aside.
  llvm::Value* at(int level, Maker make);

  /// Null if `e` has no value in the open scopes.
  llvm::Value* find(const Expr& e) const;
  void remember(const Expr& e, llvm::Value* value, int level);
  void bind(const Expr& variable, llvm::Value* value, int level);
  void bind(const Expr& variable, llvm::Value* value) { bind(variable, value, innermost()); }
  /// The level of the innermost variable in `e`.
  int level_of(const Expr& e) const;

  void loop(const Expr& variable, llvm::Value* begin, llvm::Value* end, std::int64_t step,
            Body body);
  /// Jumps to the end of the innermost loop.
  void leave_loop();
  void branch(llvm::Value* condition, Body then, Body otherwise = nullptr);
  /// A branch that is seldom taken, and so is kept out of the way.
  void unlikely(llvm::Value* condition, Body then);
  /// Stack memory, which LLVM keeps in registers where it can.
  llvm::AllocaInst* local(llvm::Type* type);
  llvm::BasicBlock* new_block(const llvm::Twine& name);

 private:
  struct Scope {
    llvm::BasicBlock* block;
    Exprs remembered;
  };

  void enter(llvm::BasicBlock* block);
  void leave();

  llvm::Function* function_;
  llvm::IRBuilder<> builder_;
  std::vector<Scope> scopes_;
  /// The block after each open loop.
  std::vector<llvm::BasicBlock*> exits_;
  ExprMap<llvm::Value*> values_;
  std::unordered_map<VariableId, int> levels_;
};

}  // namespace opwright
