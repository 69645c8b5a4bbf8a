#pragma once

#include <memory>
#include <string_view>

namespace opwright {

/// An object file, loaded into this process for as long as this lives. Any number of threads may
/// load at once.
///
/// The code may call `runtime::exports()` and the C library's maths and memory functions, and
/// nothing else of the process. If the environment variable OPWRIGHT_DUMP is set, its functions'
/// addresses are written to the file where `perf` looks for them.
class MachineCode {
 public:
  /// An object that lacks `entry` or calls something unknown is an internal error.
  MachineCode(std::string_view object, std::string_view entry);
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
