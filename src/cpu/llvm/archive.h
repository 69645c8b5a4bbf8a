#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace opwright {

struct GlobalSymbols {
  std::vector<std::string> defined;
  std::vector<std::string> undefined;
};

/// Of an ELF object file.
GlobalSymbols symbols_of(std::string_view object);

using Renaming = std::map<std::string, std::string>;

/// The object file with those symbols renamed, and hidden from outside the library that it ends up
/// in. It need not have them all.
std::string hide_symbols(std::string_view object, const Renaming& renaming);

struct ArchiveMember {
  std::string name;
  std::string object;
};

/// A static library. Equal members give equal bytes.
std::string archive_of(const std::vector<ArchiveMember>& members);
std::vector<ArchiveMember> members_of(std::string_view archive);

}  // namespace opwright
