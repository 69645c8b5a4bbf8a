#include "cpu/llvm/vector_division.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <string>

namespace opwright {
namespace {

using llvm::Value;

/// Adding this to a smaller whole number leaves that number in the sum's low bits.
constexpr double kShift = 0x1.8p52;
constexpr std::uint64_t kOrdinary = std::uint64_t{1} << 50;

void define(llvm::Function& function, Division by_lane) {
  llvm::LLVMContext& context = function.getContext();
  llvm::IRBuilder<> b(llvm::BasicBlock::Create(context, "entry", &function));
  auto* usual = llvm::BasicBlock::Create(context, "usual", &function);
  auto* rare = llvm::BasicBlock::Create(context, "rare", &function);
  Value* x = b.CreateFreeze(function.getArg(0));
  Value* y = b.CreateFreeze(function.getArg(1));
  llvm::Type* integers = x->getType();
  const auto integer = [&](std::uint64_t value) { return llvm::ConstantInt::get(integers, value); };
  Value* excess = b.CreateOr(b.CreateAdd(x, integer(kOrdinary)), b.CreateSub(y, integer(1)));
  b.CreateCondBr(b.CreateOrReduce(b.CreateICmpUGE(excess, integer(2 * kOrdinary))), rare, usual,
                 llvm::MDBuilder(context).createUnlikelyBranchWeights());
  b.SetInsertPoint(rare);
  b.CreateRet(by_lane(b, x, y));

  b.SetInsertPoint(usual);
  llvm::Type* reals = integers->getWithNewType(b.getDoubleTy());
  Value* shift = llvm::ConstantFP::get(reals, kShift);
  Value* shift_bits = b.CreateBitCast(shift, integers);
  const auto real = [&](Value* whole) {
    return b.CreateFSub(b.CreateBitCast(b.CreateAdd(whole, shift_bits), reals), shift);
  };
  Value* quotient = b.CreateUnaryIntrinsic(llvm::Intrinsic::floor, b.CreateFDiv(real(x), real(y)));
  b.CreateRet(b.CreateSub(b.CreateBitCast(b.CreateFAdd(quotient, shift), integers), shift_bits));
}

}  // namespace

Value* emit_vector_division(llvm::IRBuilder<>& builder, Value* x, Value* y, Division by_lane) {
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  llvm::Type* type = x->getType();
  std::string name = "division of ";
  llvm::raw_string_ostream(name) << *type;
  llvm::Function* function = module.getFunction(name);
  if (function == nullptr) {
    function = llvm::Function::Create(llvm::FunctionType::get(type, {type, type}, false),
                                      llvm::Function::PrivateLinkage, name, module);
    function->addFnAttr(llvm::Attribute::AlwaysInline);
    define(*function, by_lane);
  }
  return builder.CreateCall(function, {x, y});
}

}  // namespace opwright
