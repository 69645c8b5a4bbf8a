#pragma once

#include <memory>
#include <string>

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace opwright {

/// LLVM's back end, set up for this CPU as far as `runtime::vector_unit()` allows. For one thread.
class HostCompiler {
 public:
  HostCompiler();
  HostCompiler(const HostCompiler&) = delete;
  HostCompiler& operator=(const HostCompiler&) = delete;
  ~HostCompiler();

  /// Aims the module at this CPU, verifies it and tidies it.
  void optimise(llvm::Module& module) const;

  /// Both take an optimised module, and leave it fit for nothing else.
  std::string object_file(llvm::Module& module) const;
  std::string assembly(llvm::Module& module) const;

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace opwright
