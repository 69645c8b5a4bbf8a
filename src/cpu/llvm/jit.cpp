#include "cpu/llvm/jit.h"

#include <fmt/format.h>
#include <llvm/ExecutionEngine/JITLink/JITLinkMemoryManager.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/TaskDispatch.h>
#include <llvm/Support/MemoryBuffer.h>

// LLVM 19 has these two in the headers above.
#if __has_include(<llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>)
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#endif
#if __has_include(<llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>)
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif

#include <string>

#include "cpu/llvm/jit_imports.h"
#include "cpu/llvm/perf_map.h"
#include "support/dump.h"
#include "support/error.h"

namespace opwright {
namespace {

namespace orc = llvm::orc;

std::unique_ptr<orc::ExecutorProcessControl> this_process() {
  // Linking on the caller's thread leaves no thread behind for a fork to lose.
  auto process = orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>());
  if (!process) internal_error(llvm::toString(process.takeError()));
  return std::move(*process);
}

}  // namespace

class MachineCode::Linker {
 public:
  Linker() : session_(this_process()), layer_(session_) {
    session_.setErrorReporter([this](llvm::Error error) { record(std::move(error)); });
  }
  Linker(const Linker&) = delete;
  Linker& operator=(const Linker&) = delete;
  ~Linker() { llvm::consumeError(session_.endSession()); }

  void* load(std::string_view object, std::string_view entry) {
    orc::JITDylib& host = session_.createBareJITDylib("host");
    orc::JITDylib& kernel = session_.createBareJITDylib("kernel");
    kernel.addToLinkOrder(host);
    check(host.define(orc::absoluteSymbols(host_symbols())));
    check(layer_.add(kernel, llvm::MemoryBuffer::getMemBufferCopy(object)));
    auto symbol = session_.lookup({&kernel}, entry);
    check(symbol.takeError());
    return symbol->getAddress().toPtr<void*>();
  }

 private:
  orc::SymbolMap host_symbols() {
    orc::SymbolMap symbols;
    for (const auto& [name, address] : kernel_imports()) {
      symbols[session_.intern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                        llvm::JITSymbolFlags::Exported};
    }
    return symbols;
  }

  void record(llvm::Error error) { errors_.append("\n").append(llvm::toString(std::move(error))); }

  /// A failed lookup says only that it failed; the cause has gone to the session's reporter.
  void check(llvm::Error error) {
    if (!error) return;
    record(std::move(error));
    internal_error(fmt::format("generated code does not link:{}", errors_));
  }

  std::string errors_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
};

MachineCode::MachineCode(std::string_view object, std::string_view entry)
    : linker_(std::make_unique<Linker>()), entry_(linker_->load(object, entry)) {
  if (is_dumping()) add_to_perf_map(object, entry, entry_);
}

MachineCode::~MachineCode() = default;

}  // namespace opwright
