#include "cpu/llvm/archive.h"

#include <llvm/BinaryFormat/ELF.h>
#include <llvm/ObjCopy/CommonConfig.h>
#include <llvm/ObjCopy/ELF/ELFConfig.h>
#include <llvm/ObjCopy/ELF/ELFObjcopy.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Object/ELFObjectFile.h>

#include "support/error.h"

namespace opwright {
namespace {

namespace objcopy = llvm::objcopy;

void check(llvm::Error error) {
  if (error) internal_error(llvm::toString(std::move(error)));
}

template <typename T>
T checked(llvm::Expected<T> outcome) {
  check(outcome.takeError());
  return std::move(*outcome);
}

std::unique_ptr<llvm::object::ObjectFile> parse(std::string_view object) {
  return checked(llvm::object::ObjectFile::createELFObjectFile({object, "object"}));
}

}  // namespace

GlobalSymbols symbols_of(std::string_view object) {
  using llvm::object::SymbolRef;
  GlobalSymbols symbols;
  const auto file = parse(object);
  for (const SymbolRef& symbol : file->symbols()) {
    const std::uint32_t flags = checked(symbol.getFlags());
    if ((flags & SymbolRef::SF_Global) == 0) continue;
    auto& names = (flags & SymbolRef::SF_Undefined) == 0 ? symbols.defined : symbols.undefined;
    names.push_back(checked(symbol.getName()).str());
  }
  return symbols;
}

std::string hide_symbols(std::string_view object, const Renaming& renaming) {
  objcopy::CommonConfig common;
  objcopy::NameMatcher hidden;
  for (const auto& [from, to] : renaming) {
    common.SymbolsToRename[from] = to;
    check(hidden.addMatcher(objcopy::NameOrPattern::create(
        from, objcopy::MatchStyle::Literal, [](llvm::Error error) { return error; })));
  }
  objcopy::ELFConfig elf;
  elf.SymbolsToSetVisibility.emplace_back(std::move(hidden), llvm::ELF::STV_HIDDEN);

  const auto file = parse(object);
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  check(objcopy::elf::executeObjcopyOnBinary(
      common, elf, llvm::cast<llvm::object::ELFObjectFileBase>(*file), stream));
  return bytes;
}

std::string archive_of(const std::vector<ArchiveMember>& members) {
  std::vector<llvm::NewArchiveMember> buffers;
  for (const auto& [name, object] : members)
    buffers.emplace_back(llvm::MemoryBufferRef(object, name));
  return checked(llvm::writeArchiveToBuffer(buffers, llvm::SymtabWritingMode::NormalSymtab,
                                            llvm::object::Archive::K_GNU, /*Deterministic=*/true,
                                            /*Thin=*/false))
      ->getBuffer()
      .str();
}

std::vector<ArchiveMember> members_of(std::string_view archive) {
  const auto file = checked(llvm::object::Archive::create({archive, "archive"}));
  std::vector<ArchiveMember> members;
  llvm::Error error = llvm::Error::success();
  for (const llvm::object::Archive::Child& child : file->children(error))
    members.push_back({checked(child.getName()).str(), checked(child.getBuffer()).str()});
  check(std::move(error));
  return members;
}

}  // namespace opwright
