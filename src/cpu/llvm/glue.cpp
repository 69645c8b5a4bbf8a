#include "cpu/llvm/glue.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <map>

#include "cpu/llvm/compile.h"

namespace opwright::glue {
namespace {

class Builder {
 public:
  llvm::Module& module() { return module_; }

  llvm::Constant* constant(const std::vector<Word>& words) {
    std::vector<llvm::Constant*> fields;
    for (const Word& word : words)
      fields.push_back(std::visit([this](const auto& kind) { return constant(kind); }, word));
    return address_of(llvm::ConstantStruct::getAnon(context_, fields));
  }

  void define(const Entry& entry, llvm::Constant* data) {
    std::vector<llvm::Type*> types;
    for (const bool is_double : entry.is_double)
      types.push_back(is_double ? builder_.getDoubleTy() : word_);
    llvm::Function* function =
        llvm::Function::Create(llvm::FunctionType::get(word_, types, false),
                               llvm::GlobalValue::ExternalLinkage, entry.name, module_);
    builder_.SetInsertPoint(llvm::BasicBlock::Create(context_, "", function));
    llvm::Value* arguments = builder_.CreateAlloca(llvm::ArrayType::get(word_, types.size()));
    for (llvm::Argument& argument : function->args()) {
      builder_.CreateStore(&argument,
                           builder_.CreateConstGEP1_64(word_, arguments, argument.getArgNo()));
    }
    builder_.CreateRet(builder_.CreateCall(declare(entry.callee), {data, arguments}));
  }

 private:
  llvm::Constant* constant(std::int64_t number) { return builder_.getInt64(number); }

  llvm::Constant* constant(const Bytes& bytes) {
    return address_of(llvm::ConstantDataArray::getString(context_, bytes.bytes));
  }

  llvm::Constant* constant(const Symbol& symbol) {
    return llvm::cast<llvm::Constant>(declare(symbol.name).getCallee());
  }

  llvm::FunctionCallee declare(const std::string& name) {
    return module_.getOrInsertFunction(name, word_, builder_.getPtrTy(), builder_.getPtrTy());
  }

  /// LLVM makes equal constants one, so equal data is stored once.
  llvm::Constant* address_of(llvm::Constant* value) {
    llvm::GlobalVariable*& global = globals_[value];
    if (global == nullptr) {
      global = new llvm::GlobalVariable(module_, value->getType(), /*isConstant=*/true,
                                        llvm::GlobalValue::PrivateLinkage, value);
      global->setAlignment(llvm::Align(sizeof(std::int64_t)));
    }
    return global;
  }

  llvm::LLVMContext context_;
  llvm::Module module_{"opwright", context_};
  llvm::IRBuilder<> builder_{context_};
  llvm::Type* word_ = builder_.getInt64Ty();
  std::map<llvm::Constant*, llvm::GlobalVariable*> globals_;
};

}  // namespace

std::string object_of(const std::vector<Word>& data, const std::vector<Entry>& entries,
                      const Processor& processor) {
  Builder builder;
  llvm::Constant* address = builder.constant(data);
  for (const Entry& entry : entries) builder.define(entry, address);
  return compile(builder.module(), processor, "glue");
}

}  // namespace opwright::glue
