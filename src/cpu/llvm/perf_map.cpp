#include "cpu/llvm/perf_map.h"

#include <fmt/format.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Object/SymbolSize.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>

#include "support/error.h"

namespace opwright {

void add_to_perf_map(std::string_view object, std::string_view entry, const void* address) {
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
  const std::string path = fmt::format("/tmp/perf-{}.map", getpid());
  if (!(std::ofstream(path, std::ios::app) << lines).flush())
    throw Error(ErrorKind::Value, "OPWRIGHT_DUMP is set, but " + path + " cannot be written");
}

}  // namespace opwright
