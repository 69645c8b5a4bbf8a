#include "cpu/llvm/scopes.h"

#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <iterator>

namespace opwright {

Scopes::Scopes(llvm::Function* function) : function_(function), builder_(function->getContext()) {
  scopes_.push_back({new_block("entry")});
  builder_.SetInsertPoint(scopes_.back().block);
}

llvm::BasicBlock* Scopes::new_block(const llvm::Twine& name) {
  return llvm::BasicBlock::Create(function_->getContext(), name, function_);
}

llvm::AllocaInst* Scopes::local(llvm::Type* type) {
  llvm::BasicBlock& entry = function_->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::Value* Scopes::at(int level, Maker make) {
  if (level >= innermost()) return make();
  llvm::BasicBlock* resume = builder_.GetInsertBlock();
  std::vector<Scope> aside(std::make_move_iterator(scopes_.begin() + level + 1),
                           std::make_move_iterator(scopes_.end()));
  scopes_.resize(level + 1);
  builder_.SetInsertPoint(scopes_.back().block);
  llvm::Value* value = make();
  scopes_.back().block = builder_.GetInsertBlock();
  std::ranges::move(aside, std::back_inserter(scopes_));
  builder_.SetInsertPoint(resume);
  return value;
}

llvm::Value* Scopes::find(const Expr& e) const {
  const auto found = values_.find(e);
  return found == values_.end() ? nullptr : found->second;
}

void Scopes::remember(const Expr& e, llvm::Value* value, int level) {
  values_[e] = value;
  scopes_[level].remembered.push_back(e);
}

void Scopes::bind(const Expr& variable, llvm::Value* value, int level) {
  levels_[variable->id] = level;
  remember(variable, value, level);
}

int Scopes::level_of(const Expr& e) const {
  int level = 0;
  for (const VariableId id : e->variables) {
    if (const auto found = levels_.find(id); found != levels_.end())
      level = std::max(level, found->second);
  }
  return level;
}

void Scopes::enter(llvm::BasicBlock* block) {
  scopes_.back().block = builder_.GetInsertBlock();
  scopes_.push_back({block});
  builder_.SetInsertPoint(block);
}

void Scopes::leave() {
  for (const Expr& e : scopes_.back().remembered) {
    values_.erase(e);
    if (e->op == Op::Variable) levels_.erase(e->id);
  }
  scopes_.pop_back();
  builder_.SetInsertPoint(scopes_.back().block);
}

void Scopes::loop(const Expr& variable, llvm::Value* begin, llvm::Value* end, std::int64_t step,
                  Body body) {
  llvm::BasicBlock* header = new_block(variable->name);
  enter(header);
  llvm::PHINode* position = builder_.CreatePHI(builder_.getInt64Ty(), 2);
  bind(variable, position);
  llvm::BasicBlock* exit = exits_.emplace_back(new_block(variable->name + "_done"));
  body();
  exits_.pop_back();
  if (exit != &function_->back()) exit->moveAfter(&function_->back());
  llvm::Value* next = builder_.CreateAdd(position, builder_.getInt64(step));
  position->addIncoming(next, builder_.GetInsertBlock());
  // A longer step might wrap past the largest integer, so what remains is measured instead.
  builder_.CreateCondBr(step == 1 ? builder_.CreateICmpNE(next, end)
                                  : builder_.CreateICmpUGT(builder_.CreateSub(end, position),
                                                           builder_.getInt64(step)),
                        header, exit);
  leave();
  position->addIncoming(begin, builder_.GetInsertBlock());
  builder_.CreateCondBr(builder_.CreateICmpSLT(begin, end), header, exit);
  builder_.SetInsertPoint(exit);
}

void Scopes::leave_loop() {
  builder_.CreateBr(exits_.back());
  builder_.SetInsertPoint(new_block("unreachable"));
}

void Scopes::branch(llvm::Value* condition, Body then, Body otherwise) {
  llvm::BasicBlock* join = new_block("join");
  const auto arm = [&](Body body) {
    if (!body) return join;
    llvm::BasicBlock* start = new_block("arm");
    enter(start);
    body();
    builder_.CreateBr(join);
    leave();
    return start;
  };
  llvm::BasicBlock* taken = arm(then);
  llvm::BasicBlock* other = arm(otherwise);
  builder_.CreateCondBr(condition, taken, other);
  builder_.SetInsertPoint(join);
}

void Scopes::unlikely(llvm::Value* condition, Body then) {
  llvm::BasicBlock* before = builder_.GetInsertBlock();
  branch(condition, then);
  before->getTerminator()->setMetadata(
      llvm::LLVMContext::MD_prof,
      llvm::MDBuilder(builder_.getContext()).createUnlikelyBranchWeights());
}

}  // namespace opwright
