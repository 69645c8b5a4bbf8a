#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "cpu/llvm/compile.h"
#include "cpu/llvm/jit.h"

namespace opwright {

using Formula = std::function<llvm::Value*(llvm::IRBuilder<>&, llvm::Value*)>;

/// A formula on floats or doubles, compiled to work on `lanes` of them at a time.
template <typename T>
class Mapping {
 public:
  Mapping(int lanes, const Formula& formula) : lanes_(lanes) {
    llvm::LLVMContext context;
    llvm::Module module("test", context);
    llvm::IRBuilder<> builder(context);
    auto* function = llvm::Function::Create(
        llvm::FunctionType::get(builder.getVoidTy(), {builder.getPtrTy()}, false),
        llvm::Function::ExternalLinkage, "map", module);
    builder.SetInsertPoint(llvm::BasicBlock::Create(context, "", function));
    llvm::Type* type = sizeof(T) == 4 ? builder.getFloatTy() : builder.getDoubleTy();
    if (lanes > 1) type = llvm::FixedVectorType::get(type, lanes);
    const llvm::Align alignment(sizeof(T));
    llvm::Value* x = builder.CreateAlignedLoad(type, function->getArg(0), alignment);
    builder.CreateAlignedStore(formula(builder, x), function->getArg(0), alignment);
    builder.CreateRetVoid();
    code_ = std::make_unique<MachineCode>(compile(module, host_processor(), "map"), "map");
  }

  std::vector<T> operator()(std::vector<T> values) const {
    const std::size_t count = values.size();
    values.resize(count + lanes_);
    const auto map = reinterpret_cast<void (*)(T*)>(code_->entry());
    for (std::size_t i = 0; i < count; i += lanes_) map(&values[i]);
    values.resize(count);
    return values;
  }

  const void* address() const { return code_->entry(); }

 private:
  int lanes_;
  std::unique_ptr<MachineCode> code_;
};

}  // namespace opwright
