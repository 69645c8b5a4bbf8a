#include "cpu/llvm/compile.h"

#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "cpu/llvm/code_generator.h"
#include "cpu/llvm/statements.h"
#include "support/dump.h"

namespace opwright {

std::string compile(const loops::Kernel& kernel, const Processor& processor) {
  llvm::LLVMContext context;
  llvm::Module module("opwright", context);
  emit_kernel(kernel, module, kKernelEntry);
  return compile(module, processor, kKernelEntry);
}

std::string compile(llvm::Module& module, const Processor& processor, std::string_view name) {
  const CodeGenerator generator(processor);
  generator.optimise(module);
  if (is_dumping()) {
    std::string text;
    llvm::raw_string_ostream(text) << module;
    dump(std::string(name) + ".ll", text);
    dump(std::string(name) + ".s", generator.assembly(*llvm::CloneModule(module)));
  }
  return generator.object_file(module);
}

}  // namespace opwright
