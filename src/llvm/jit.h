#pragma once

#include <memory>
#include <string_view>

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace opwright {

/// A module, compiled for this CPU and loaded into this process for as long as the object lives.
/// Objects share no state, so any number of threads may compile at once.
///
/// The module needs no triple, data layout or target attributes. It is only tidied: vectorising and
/// unrolling are left to whoever built it. It may call `runtime::exports()` and the C library's
/// maths and memory functions, and nothing else of the process.
///
/// If the environment variable OPWRIGHT_DUMP names a folder, the optimised IR and the assembly are
/// written there, and the functions' addresses to the file where `perf` looks for them.
class MachineCode {
 public:
  /// A module that is malformed, lacks `entry` or calls something unknown is an internal error.
  MachineCode(std::unique_ptr<llvm::LLVMContext> context, std::unique_ptr<llvm::Module> module,
              std::string_view entry);
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;
  ~MachineCode();

  void* entry() const { return entry_; }

 private:
  class Linker;

  std::unique_ptr<Linker> linker_;
  void* entry_ = nullptr;
};

}  // namespace opwright
