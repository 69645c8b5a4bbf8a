#include "elaborate/library.h"

#include <fmt/core.h>

#include <array>
#include <mutex>

#include "syntax/parser.h"

namespace opwright::elaboration {
namespace {

struct LibraryFile {
  std::string_view stem;
  const char* text;
};

constexpr std::array kFiles = {
#include "library_files.inc"
};

std::string module_name_of(const LibraryFile& file) {
  return file.stem == "__init__" ? "opwright.ops" : fmt::format("opwright.ops.{}", file.stem);
}

syntax::Tree parse(const LibraryFile& file) {
  const Origin origin{.file = fmt::format("opwright/ops/{}.py", file.stem)};
  return syntax::parse_module(std::make_shared<const Source>(Source{file.text, {origin}}));
}

}  // namespace

const syntax::Tree* library_module(std::string_view dotted_name) {
  static std::array<std::once_flag, kFiles.size()> parsed;
  static std::array<syntax::Tree, kFiles.size()> trees;
  for (std::size_t i = 0; i < kFiles.size(); ++i) {
    if (module_name_of(kFiles[i]) != dotted_name) continue;
    std::call_once(parsed[i], [&] { trees[i] = parse(kFiles[i]); });
    return &trees[i];
  }
  return nullptr;
}

}  // namespace opwright::elaboration
