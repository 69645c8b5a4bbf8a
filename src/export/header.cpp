#include "export/header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "export/standalone/tables.h"

namespace opwright {
namespace {

using standalone::Status;

struct StatusRow {
  Status status;
  std::string_view name;
  std::string_view meaning;
};

constexpr std::array<StatusRow, 8> kStatuses = {{
    {Status::Ok, "OK", "The call succeeded."},
    {Status::NotExported, "NOT_EXPORTED", "The library has no kernel for these sizes."},
    {Status::ValueError, "VALUE_ERROR", "A shape is wrong, or an assert failed."},
    {Status::TypeError, "TYPE_ERROR", "With these sizes, the op refuses these types."},
    {Status::IndexError, "INDEX_ERROR", "An index is out of range."},
    {Status::ZeroDivisionError, "ZERO_DIVISION_ERROR", "An integer was divided by zero."},
    {Status::MemoryError, "MEMORY_ERROR", "An allocation failed, or a size overflows."},
    {Status::UsageError, "USAGE_ERROR", "A pointer is null or misaligned, or tensors overlap."},
}};

constexpr std::string_view kRules =
    "Tensors are dense and row-major. The caller allocates them all; what is written may overlap\n"
    "nothing else, and holds anything after a failure. Any thread may call at any time.";

/// Nothing in the text can end the comment, start another, or form a trigraph.
std::string comment(std::string_view text) {
  std::string safe = "/* ";
  for (const char c : text) {
    if (c == '\n') {
      if (safe.back() == ' ') safe.pop_back();
      safe += "\n * ";
      continue;
    }
    const std::string pair{safe.back(), c};
    if (pair == "*/" || pair == "/*" || pair == "??") safe += ' ';
    safe += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return safe + " */\n";
}

std::string declaration_of(const CFunction& function, std::string_view library) {
  std::vector<std::string> lines;
  for (const std::vector<CParameter>& group : function.parameters) {
    const std::vector declarations = mapped(group, &CParameter::declaration);
    if (!group.empty()) lines.push_back(fmt::to_string(fmt::join(declarations, ", ")));
  }
  if (lines.empty()) lines.emplace_back("void");
  return fmt::format("{}{} {}_{}({}{});\n\n", comment(function.comment), function.return_type,
                     library, function.suffix, lines.size() > 1 ? "\n    " : "",
                     fmt::join(lines, ",\n    "));
}

}  // namespace

std::string header_of(const Interface& interface, std::string_view about) {
  const std::string& name = interface.name;
  std::string text =
      comment(fmt::format("{}\n\n{}\n\nMade by `opwright export`. Link with: cc main.c lib{}.a -lm",
                          about, kRules, name));
  text += fmt::format("#ifndef OPWRIGHT_EXPORTED_{0}_H\n#define OPWRIGHT_EXPORTED_{0}_H\n\n", name);
  text += "#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n";

  text += "/* What the functions return. All exported libraries share these. */\n";
  text += "#ifndef OPWRIGHT_EXPORT_STATUSES\n#define OPWRIGHT_EXPORT_STATUSES\n";
  for (const auto& [status, status_name, meaning] : kStatuses) {
    text += fmt::format("#define OPWRIGHT_EXPORT_{:<20}{} /* {} */\n", status_name,
                        static_cast<int>(status), meaning);
  }
  text += "#endif\n\n";

  for (const CFunction& function : functions_of(interface)) text += declaration_of(function, name);
  return text + "#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
}

}  // namespace opwright
