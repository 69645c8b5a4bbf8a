#include "cpu/llvm/compile.h"

#include <llvm/IR/Module.h>

#include "cpu/llvm/code_generator.h"
#include "cpu/llvm/jit_dump.h"
#include "cpu/llvm/statements.h"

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
  if (is_dumping()) dump_listings(generator, module, name);
  return generator.object_file(module);
}

}  // namespace opwright
