#pragma once

#include <memory>
#include <string>

#include "cpu/llvm/processor.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace opwright {

/// LLVM's back end, set up for one processor. For one thread.
class CodeGenerator {
 public:
  explicit CodeGenerator(const Processor& processor);
  CodeGenerator(const CodeGenerator&) = delete;
  CodeGenerator& operator=(const CodeGenerator&) = delete;
  ~CodeGenerator();

  /// Aims the module at the processor, verifies it and tidies it.
  void optimise(llvm::Module& module) const;

  /// Both take an optimised module, and leave it fit for nothing else.
  std::string object_file(llvm::Module& module) const;
  std::string assembly(llvm::Module& module) const;

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace opwright
