#include "cpu/llvm/jit_dump.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Object/SymbolSize.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "support/error.h"

namespace opwright {
namespace {

std::filesystem::path dump_folder() {
  const char* setting = std::getenv("OPWRIGHT_DUMP");
  return setting == nullptr ? "" : setting;
}

void write(const std::filesystem::path& path, const std::string& text, std::ios::openmode mode) {
  std::ofstream file(path, mode);
  if (!(file << text).flush()) {
    throw Error(ErrorKind::Value,
                fmt::format("OPWRIGHT_DUMP is set, but {} cannot be written", path.string()));
  }
}

}  // namespace

bool is_dumping() {
  return !dump_folder().empty();
}

void dump_listings(const CodeGenerator& generator, const llvm::Module& module,
                   std::string_view entry) {
  static std::atomic<int> count = 0;
  const std::string stem = dump_folder() / fmt::format("{}-{}-{}", getpid(), count++, entry);
  std::error_code reported_by_write;
  std::filesystem::create_directories(dump_folder(), reported_by_write);

  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, nullptr);
  write(stem + ".ll", text, std::ios::trunc);
  write(stem + ".s", generator.assembly(*llvm::CloneModule(module)), std::ios::trunc);
}

void dump_addresses(std::string_view object, std::string_view entry, const void* address) {
  using llvm::cantFail;
  using llvm::object::SymbolRef;
  const auto file = cantFail(llvm::object::ObjectFile::createObjectFile({object, "kernel"}));
  const auto symbols = llvm::object::computeSymbolSizes(*file);
  const SymbolRef anchor =
      std::ranges::find(symbols, llvm::StringRef(entry), [](const auto& sized) {
        return cantFail(sized.first.getName());
      })->first;
  // A section is loaded whole, so one address gives all the others in it.
  const std::uint64_t base =
      reinterpret_cast<std::uintptr_t>(address) - cantFail(anchor.getValue());
  std::string lines;
  for (const auto& [symbol, size] : symbols) {
    if (cantFail(symbol.getType()) != SymbolRef::ST_Function) continue;
    if (cantFail(symbol.getSection()) != cantFail(anchor.getSection())) continue;
    lines += fmt::format("{:x} {:x} {}\n", base + cantFail(symbol.getValue()), size,
                         cantFail(symbol.getName()).str());
  }
  write(fmt::format("/tmp/perf-{}.map", getpid()), lines, std::ios::app);
}

}  // namespace opwright
